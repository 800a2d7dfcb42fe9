#include "core/ir/lowering/butterflies.h"

#include <numbers>
#include <vector>

#include "core/ir/fourier.h"

namespace quorem::graph::lowering {
namespace {

using Signal = std::vector<Parts>;

Parts turned(const Parts& z) { return {z.im, -z.re}; }

/// `z * root_of_unity(k, n)`, with no product for a quarter turn and two for an eighth.
Parts rotated(const Parts& z, int k, int n) {
  if (k == 0) return z;
  if (4 * k >= n && n % 4 == 0) return turned(rotated(z, k - (n / 4), n));
  if (8 * k == n) return (z + turned(z)) * (std::numbers::sqrt2 / 2);
  const std::complex<double> root(root_of_unity(k, n));
  return z * Parts{z.re.filled(root.real()), z.re.filled(root.imag())};
}

/// Outputs `k` and `n - k` share their products, of sums by cosines and of differences by sines.
Signal odd_prime_transform(const Signal& x) {
  const auto n = static_cast<int>(x.size());
  Signal y(n, x[0]);
  for (int k = 1; 2 * k < n; ++k) {
    y[0] = y[0] + (x[k] + x[n - k]);
    Parts even = x[0];
    std::optional<Parts> odd;
    for (int j = 1; 2 * j < n; ++j) {
      const std::complex<double> root(root_of_unity(int64_t{j} * k, n));
      even = even + ((x[j] + x[n - j]) * root.real());
      const Parts term = (x[j] - x[n - j]) * root.imag();
      odd = odd ? *odd + term : term;
    }
    y[k] = even - turned(odd.value());
    y[n - k] = even + turned(odd.value());
  }
  return y;
}

/// The DFT of a few elements, by Cooley and Tukey's recursion.
Signal butterfly(const Signal& x) {
  const auto n = static_cast<int>(x.size());
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  int radix = n % 4 == 0 && n > 4 ? 4 : 2;
  while (n % radix != 0) ++radix;
  if (radix == n) return odd_prime_transform(x);

  const int rest = n / radix;
  std::vector<Signal> columns(radix);
  for (int p = 0; p < rest; ++p) {
    Signal row;
    for (int j = p; j < n; j += rest) row.push_back(x[j]);
    row = butterfly(row);
    for (int k = 0; k < radix; ++k) columns[k].push_back(rotated(row[k], k * p, n));
  }
  Signal y = x;
  for (int k = 0; k < radix; ++k) {
    const Signal column = butterfly(columns[k]);
    for (int p = 0; p < rest; ++p) y[(p * radix) + k] = column[p];
  }
  return y;
}

}  // namespace

// A pass reads x[j, p, q] and writes y[p, k, q], where j and k are below the radix and q below the
// product of the radices before. So a vector runs along q, or in the first pass along p. Between
// passes the parts lie in planes, and need no shuffles.
Real write_fourier(const Fourier& fourier, const Parts& values, const Real& twiddle_factors) {
  const Shape shape = values.re.shape();
  const int axis = fourier.axis;
  // The inverse is the same transform with the parts exchanged, before and after.
  Parts x = fourier.inverse ? values.swapped() : values;
  Real stack = x.re;
  int64_t done = 1;
  int64_t next_factor = 0;
  for (const int radix : radices_of(fourier.length)) {
    const int64_t rest = fourier.length / done / radix;
    // The axes of size 1 are for the planes, for k, and for interleaved parts.
    Shape block = shape;
    block.insert(block.erase(block.begin() + axis), {1, rest, 1, done});
    block.emplace_back(1);
    const auto factors = [&] {
      Shape line(block.size(), 1);
      line[axis + 1] = rest;
      const Real row =
          twiddle_factors.narrow(0, std::exchange(next_factor, next_factor + rest), rest);
      return row.reshape(line).move(symbolic::Expand{block});
    };

    Signal signal;
    for (int j = 0; j < radix; ++j) {
      const auto slice = [&](const Real& part) {
        return part.narrow(axis, j * rest * done, rest * done).reshape(block);
      };
      signal.push_back({slice(x.re), slice(x.im)});
    }
    signal = butterfly(signal);

    std::vector<Real> outputs;
    Stack how{{axis + 2, static_cast<int>(block.size()) - 1}};
    if (rest == 1) {
      for (const Parts& y : signal) {
        outputs.push_back(fourier.inverse ? y.im : y.re);
        outputs.push_back(fourier.inverse ? y.re : y.im);
      }
    } else {
      how.axes = {axis, axis + 2};
      for (int k = 1; k < radix; ++k) signal[k] = signal[k] * Parts{factors(), factors()};
      for (const Parts& y : signal) outputs.push_back(y.re);
      for (const Parts& y : signal) outputs.push_back(y.im);
    }
    block[axis + 2] = radix;
    (rest == 1 ? block.back() : block[axis]) = 2;
    stack = x.re.add(how, x.re.dtype(), block, outputs);
    if (rest > 1) x = deinterleave(stack, axis, shape);
    done *= radix;
  }
  Shape pairs = shape;
  pairs.emplace_back(2);
  return stack.reshape(pairs);
}

}  // namespace quorem::graph::lowering
