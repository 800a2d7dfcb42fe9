#include "quorem/fft.h"

#include <cmath>
#include <numeric>
#include <string_view>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/fourier/algorithms.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem::fft {
namespace {

/// Which side of a transform is real, and so has only half of a spectrum on the other.
enum class RealSide : uint8_t { Neither, Input, Output };

int64_t constant_length(const Tensor& x, int axis, std::string_view remedy) {
  if (x.shape(axis).is_constant()) return x.shape(axis).offset();
  throw ShapeError(message(ops::heading({}), "axis ", axis, " of shape ", x.shape(),
                           " depends on a Dim; ", remedy));
}

/// Cut, or padded with zeros.
Tensor resized(Tensor x, int axis, int64_t length) {
  const Size size = x.shape(axis);
  if (!graph::provably_at_most(length, size)) {
    SizePairs widths(x.ndim());
    widths[axis].second = graph::provably_at_most(size, length) ? length - size : length;
    x = x.pad(widths);
  }
  return primitives::narrow(x, axis, 0, length);
}

/// The axes of a transform, and the signal's length along each.
struct Extent {
  Extent(const Tensor& x, const Lengths& given, const Axes& named, RealSide side) {
    std::optional<std::vector<int>> listed = named.list();
    if (!listed && given) {
      listed.emplace(given->size());
      std::iota(listed->begin(), listed->end(), -static_cast<int>(given->size()));
    }
    axes = ops::resolve_axes({}, listed ? Axes(*listed) : Axes(), x.shape());
    if (given && given->size() != axes.size()) {
      throw ShapeError(message(ops::heading({}), "there are ", given->size(),
                               " lengths for the axes ", axes, "; give one for each"));
    }
    if (axes.empty() && side != RealSide::Neither) {
      throw ShapeError(ops::heading({}) + "there is no axis to transform");
    }
    Shape shape = x.shape();
    for (size_t k = 0; k < axes.size(); ++k) {
      int64_t length = given ? (*given)[k] : -1;
      if (length == -1) length = constant_length(x, axes[k], "give the transform's length");
      if (!given && side == RealSide::Output && k + 1 == axes.size()) length = 2 * (length - 1);
      require_points(length);
      shape[axes[k]] = lengths.emplace_back(length);
    }
    ops::check_shape({}, shape, {x.shape()});
  }

  static void require_points(int64_t length) {
    if (length >= 1) return;
    throw ShapeError(
        message(ops::heading({}), "a transform needs a length of 1 or more, not ", length));
  }

  double scale(Norm norm, bool inverse) const {
    const double count =
        std::reduce(lengths.begin(), lengths.end(), 1.0, std::multiplies<double>());
    if (norm == Norm::Ortho) return 1 / std::sqrt(count);
    return inverse == (norm == Norm::Backward) ? 1 / count : 1;
  }

  std::vector<int> axes;
  std::vector<int64_t> lengths;
};

/// The other axes keep their roles. A frequency is no position, so these lose theirs.
Tensor with_other_roles(const Tensor& result, const Tensor& x, const std::vector<int>& changed) {
  if (x.roles() == nullptr) return result;
  std::vector<roles::Axis> axes = roles::axes_of(x);
  for (const int axis : changed) axes[axis] = roles::unknown_axis(result.shape(axis));
  return roles::with_roles(result, std::move(axes));
}

Tensor transform(std::string_view name, const Tensor& x, const Lengths& lengths, const Axes& axes,
                 Norm norm, bool inverse, RealSide side) {
  const ops::OperationScope scope(name);
  if (side == RealSide::Input) primitives::require_real(name, x);
  const Extent extent(x, lengths, axes, side);
  const double scale = extent.scale(norm, inverse);
  const size_t whole = extent.axes.size() - (side == RealSide::Neither ? 0 : 1);
  const DType dtype = complex_dtype(x.dtype());

  Tensor y = x.unnamed().astype(side == RealSide::Input ? real_dtype(dtype) : dtype);
  for (size_t k = 0; k < extent.axes.size(); ++k) {
    const int64_t length = extent.lengths[k];
    y = resized(y, extent.axes[k],
                side == RealSide::Output && k == whole ? (length / 2) + 1 : length);
  }
  // Applied first, the scale is fused into the first pass.
  if (side == RealSide::Neither && scale != 1) y = y * scale;
  if (side == RealSide::Input) y = real_transform(y, extent.axes.back(), scale);
  for (size_t k = whole; k-- > 0;) y = complex_transform(y, extent.axes[k], inverse);
  if (side == RealSide::Output) {
    y = inverse_real_transform(y, extent.axes.back(), extent.lengths.back(), scale);
  }
  return with_other_roles(y, x, extent.axes);
}

/// Along one axis, for which -1 is no length.
Tensor transform(std::string_view name, const Tensor& x, std::optional<int64_t> n, int axis,
                 Norm norm, bool inverse, RealSide side) {
  const ops::OperationScope scope(name);
  if (n) Extent::require_points(*n);
  return transform(name, x, n ? Lengths(std::vector{*n}) : Lengths(), Axes(axis), norm, inverse,
                   side);
}

/// A Hermitian transform is a real one in the other direction, of the conjugate.
Norm opposite(Norm norm) {
  return norm == Norm::Ortho ? norm : norm == Norm::Backward ? Norm::Forward : Norm::Backward;
}

Tensor frequencies(std::string_view name, int64_t n, bool is_half, double spacing, DType dtype,
                   const Device& device) {
  const ops::OperationScope scope(name);
  Extent::require_points(n);
  ops::check_shape(name, {n});
  if (!is_floating(dtype)) {
    throw DTypeError(message(ops::heading(name), "takes a float dtype, not ", dtype));
  }
  Tensor k = primitives::iota(0, is_half ? (n / 2) + 1 : n, device);
  if (!is_half) k = where(k < (n + 1) / 2, k, k - n);
  return (k.astype(ops::accumulator(dtype)) / (static_cast<double>(n) * spacing)).astype(dtype);
}

Tensor shifted_by_half(std::string_view name, const Tensor& x, const Axes& axes, int64_t sign) {
  const ops::OperationScope scope(name);
  const std::vector<int> resolved = ops::resolve_axes(name, axes, x.shape());
  std::vector<int64_t> shifts;
  shifts.reserve(resolved.size());
  for (const int axis : resolved) {
    shifts.push_back(sign * (constant_length(x, axis, "cut it to a fixed length") / 2));
  }
  return resolved.empty() ? x : roll(x, shifts, resolved);
}

}  // namespace

Tensor fft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return transform("fft", x, n, axis, norm, false, RealSide::Neither);
}

Tensor ifft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return transform("ifft", x, n, axis, norm, true, RealSide::Neither);
}

Tensor rfft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return transform("rfft", x, n, axis, norm, false, RealSide::Input);
}

Tensor irfft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return transform("irfft", x, n, axis, norm, true, RealSide::Output);
}

Tensor hfft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return transform("hfft", conj(x), n, axis, opposite(norm), true, RealSide::Output);
}

Tensor ihfft(const Tensor& x, std::optional<int64_t> n, int axis, Norm norm) {
  return conj(transform("ihfft", x, n, axis, opposite(norm), false, RealSide::Input));
}

Tensor fftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform("fftn", x, lengths, axes, norm, false, RealSide::Neither);
}

Tensor ifftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform("ifftn", x, lengths, axes, norm, true, RealSide::Neither);
}

Tensor rfftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform("rfftn", x, lengths, axes, norm, false, RealSide::Input);
}

Tensor irfftn(const Tensor& x, const Lengths& lengths, const Axes& axes, Norm norm) {
  return transform("irfftn", x, lengths, axes, norm, true, RealSide::Output);
}

Tensor fftfreq(int64_t n, double spacing, DType dtype, const Device& device) {
  return frequencies("fftfreq", n, false, spacing, dtype, device);
}

Tensor rfftfreq(int64_t n, double spacing, DType dtype, const Device& device) {
  return frequencies("rfftfreq", n, true, spacing, dtype, device);
}

Tensor fftshift(const Tensor& x, const Axes& axes) {
  return shifted_by_half("fftshift", x, axes, 1);
}

Tensor ifftshift(const Tensor& x, const Axes& axes) {
  return shifted_by_half("ifftshift", x, axes, -1);
}

}  // namespace quorem::fft
