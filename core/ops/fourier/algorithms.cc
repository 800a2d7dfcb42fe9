#include "core/ops/fourier/algorithms.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <vector>

#include "backends/device.h"
#include "core/ir/fourier.h"
#include "core/ir/sizes.h"
#include "core/ops/fourier/tables.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"

namespace quorem::fft {
namespace {

using primitives::narrow;
using enum TableKey::Kind;

/// A Chirp is `exp(-πi k²/n)`, and RealFactors are `-i exp(-2πi k/n)`.
template <class Float>
void write_table(const TableKey& key, int64_t count, void* memory) {
  const int64_t n = key.length;
  if (key.kind == TwiddleFactors)
    return graph::write_twiddle_factors(n, static_cast<Float*>(memory));
  auto* table = static_cast<std::complex<Float>*>(memory);
  const graph::RootsOfUnity<Float> roots(key.kind == Chirp ? 2 * n : n);
  for (int64_t k = 0, square = 0; k < count; ++k) {
    const std::complex<Float> root = roots[key.kind == Chirp ? square : k];
    table[k] = key.kind == Chirp ? root : std::complex(root.imag(), -root.real());
    square += (2 * k) + 1;
    if (square >= 2 * n) square -= 2 * n;
  }
}

Tensor table_for(const Tensor& x, TableKey::Kind kind, int64_t length) {
  const TableKey key{kind, length, complex_dtype(x.dtype()), x.device()};
  return find_table(key, [&] {
    const DType dtype = kind == TwiddleFactors ? real_dtype(key.dtype) : key.dtype;
    const int64_t count = kind == TwiddleFactors ? graph::count_twiddle_factors(length)
                          : kind == Chirp        ? length
                                                 : (length / 2) + 1;
    backends::BufferPointer buffer =
        backends::cpu_device().allocate(static_cast<size_t>(count) * itemsize(dtype));
    (key.dtype == DType::Complex64 ? write_table<float> : write_table<double>)(key, count,
                                                                               buffer->host_data());
    return primitives::input(std::move(buffer), dtype, {count}).to_device(key.device);
  });
}

/// A vector as one that broadcasts along `axis` of `x`.
Tensor along(const Tensor& vector, const Tensor& x, int axis) {
  Shape shape(x.ndim(), 1);
  shape[axis] = vector.shape(0);
  return primitives::reshape(vector, shape);
}

/// The least of `2**k`, `3 * 2**k` and `5 * 2**k` from `least` on, whose passes fill their vectors.
int64_t fast_length(int64_t least) {
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(least)));
  constexpr int64_t kShortest = 256;
  for (const int64_t eighths : {5, 6}) {
    if (power > kShortest && power / 8 * eighths >= least) return power / 8 * eighths;
  }
  return power;
}

/// Bluestein's algorithm: a transform of any length is a convolution with a chirp.
Tensor chirp_transform(const Tensor& x, int axis) {
  const int64_t n = x.shape(axis).offset();
  const int64_t padded = fast_length((2 * n) - 1);
  const Tensor spectrum = find_table({ChirpSpectrum, n, x.dtype(), x.device()}, [&] {
    // If the three tables cannot fit, this throws before any is filled and cached.
    backends::cpu_device().allocate(static_cast<size_t>(n + (2 * padded)) * itemsize(x.dtype()));
    const Tensor kernel = conj(table_for(x, Chirp, n)) / static_cast<double>(padded);
    const Tensor wrapped =
        concat({kernel.pad({{0, padded - (2 * n) + 1}}), narrow(kernel, 0, 1, n).flip()});
    return reads::computed(complex_transform(wrapped, 0, false));
  });
  const Tensor chirp = table_for(x, Chirp, n);
  SizePairs widths(x.ndim());
  widths[axis].second = padded - n;
  const Tensor forward = complex_transform((x * along(chirp, x, axis)).pad(widths), axis, false);
  const Tensor convolved = complex_transform(forward * along(spectrum, x, axis), axis, true);
  return narrow(convolved, axis, 0, n) * along(chirp, x, axis);
}

Tensor scaled(const Tensor& x, double scale) { return scale == 1 ? x : x * scale; }

/// With the spectrum of two real signals as one complex one, this gives that of their interleaving.
/// With the conjugate factors, it goes back.
Tensor recombined(const Tensor& x, const Tensor& mirror, const Tensor& factors, double scale) {
  const Tensor other = conj(mirror);
  return scaled((x + other) + ((x - other) * factors), scale);
}

}  // namespace

Tensor complex_transform(const Tensor& x, int axis, bool inverse) {
  const int64_t n = x.shape(axis).offset();
  if (n == 1 || graph::is_empty(x.shape())) return x;
  if (!graph::is_smooth(n)) {
    return inverse ? conj(chirp_transform(conj(x), axis)) : chirp_transform(x, axis);
  }
  return primitives::make(graph::Fourier{axis, n, inverse}, x.dtype(), x.shape(),
                          {x, table_for(x, TwiddleFactors, n)});
}

// The even and the odd elements are the two parts of a signal of half the length.
Tensor real_transform(const Tensor& x, int axis, double scale) {
  const int64_t n = x.shape(axis).offset();
  const int64_t half = n / 2;
  if (n % 2 != 0 || graph::is_empty(x.shape())) {
    const Tensor whole = scaled(x, scale).astype(complex_dtype(x.dtype()));
    return narrow(complex_transform(whole, axis, false), axis, 0, half + 1);
  }
  const Tensor pairs = primitives::reshape(x, ops::splice(x.shape(), axis, {half, 2}));
  const auto column = [&](int k) {
    return primitives::reshape(narrow(pairs, axis + 1, k, k + 1),
                               ops::splice(x.shape(), axis, {half}));
  };
  const Tensor packed = complex_transform(primitives::complex(column(0), column(1)), axis, false);
  const Tensor closed = primitives::concat({packed, narrow(packed, axis, 0, 1)}, axis);
  return recombined(closed, closed.flip(axis), along(table_for(x, RealFactors, n), x, axis),
                    scale / 2);
}

Tensor inverse_real_transform(const Tensor& x, int axis, int64_t length, double scale) {
  const int64_t half = length / 2;
  const Shape shape = ops::splice(x.shape(), axis, {length});
  if (graph::is_empty(shape)) return zeros(shape, real_dtype(x.dtype()), x.device());
  // The frequencies that are their own mirror images are taken to be real.
  const auto with_real_first = [axis](const Tensor& z) {
    const Tensor is_later = primitives::coordinate(z.shape(), axis, z.device()) > 0;
    return primitives::complex(real(z), where(is_later, imag(z), 0));
  };
  const Tensor mirror = narrow(x, axis, 1, half + 1).flip(axis);
  if (length % 2 != 0) {
    const Tensor whole = primitives::concat({with_real_first(x), conj(mirror)}, axis);
    return real(complex_transform(scaled(whole, scale), axis, true));
  }
  const Tensor factors = conj(narrow(table_for(x, RealFactors, length), 0, 0, half));
  const Tensor packed =
      complex_transform(recombined(with_real_first(narrow(x, axis, 0, half)),
                                   with_real_first(mirror), along(factors, x, axis), scale),
                        axis, true);
  return primitives::reshape(stack({real(packed), imag(packed)}, axis + 1), shape);
}

}  // namespace quorem::fft
