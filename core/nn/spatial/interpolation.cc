#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/nn/spatial/cubic.h"
#include "core/nn/spatial/windows.h"
#include "core/ops/indexing/indices.h"
#include "core/ops/positions.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

// Resizing is separable: each axis in turn is gathered by a table of positions, and weighted by a
// table of the same shape. The tables are tensors, so the sizes may be Dims.

namespace quorem::nn {
namespace {

constexpr std::string_view kInterpolate = "interpolate";

/// How one axis is resized.
struct ResizedAxis {
  int axis;
  Size from;
  Size to;
  /// If missing, `to / from`.
  std::optional<double> scale;
  std::pair<double, double> roi = {0, 1};

  bool changes_nothing() const {
    return graph::provably_equal(from, to) && scale.value_or(1) == 1 && roi == std::pair(0.0, 1.0);
  }
};

/// `floor(size * scale)`, with the product in float64.
Size scaled_size(const Size& size, double scale) {
  if (size.is_constant()) {
    const double product = std::floor(static_cast<double>(size.offset()) * scale);
    if (product < 0x1p62) return static_cast<int64_t>(product);
    throw ShapeError(ops::heading(kInterpolate) + "scale_factor is so large that a size overflows");
  }
  // A fraction gives the same floor unless `scale` is so far below it that a product which should
  // be whole rounds to less.
  for (int64_t denominator = 1; denominator <= (int64_t{1} << 30);
       denominator += denominator < 1024 ? 1 : denominator) {
    const auto q = static_cast<double>(denominator);
    const double p = std::round(scale * q);
    if (p < 0x1p31 && p / q == scale && std::fma(scale, q, -p) >= -p * 0x1p-54) {
      return symbolic::simplify(floor_divide(size * static_cast<int64_t>(p), denominator));
    }
  }
  throw ShapeError(message(ops::heading(kInterpolate), "scale_factor is no simple fraction, so it ",
                           "cannot scale the size ", size, "; give size"));
}

bool is_nearest(Interpolation mode) {
  return mode == Interpolation::Nearest || mode == Interpolation::NearestExact;
}

void check_interpolation(const InterpolateOptions& options) {
  const auto require = [](bool holds, std::string_view reason) {
    if (!holds) throw std::invalid_argument(message(ops::heading(kInterpolate), reason));
  };
  const bool has_filter =
      options.mode == Interpolation::Linear || options.mode == Interpolation::Cubic;
  require(!options.size.empty() || !options.scale_factor.empty(), "give size or scale_factor");
  require(std::ranges::all_of(options.scale_factor,
                              [](double scale) { return scale > 0 && std::isfinite(scale); }),
          "scale_factor must be positive and finite");
  require(has_filter || !(options.align_corners || options.antialias),
          "align_corners and antialias need a linear or a cubic mode");
  require(!options.align_corners || !options.coordinates,
          "give align_corners or coordinates, not both");
  require(!options.coordinates || has_filter || options.mode == Interpolation::Nearest,
          "the modes 'area' and 'nearest-exact' take no coordinates");
  require(options.rounding == NearestRounding::Floor ||
              (options.mode == Interpolation::Nearest && options.coordinates),
          "rounding needs the mode 'nearest', and coordinates");
  require(options.roi.empty() || options.coordinates == Coordinates::TfCropAndResize,
          "roi needs the coordinates 'tf_crop_and_resize'");
}

/// The axes that change, in the order that takes least work: those that shrink come first, and the
/// last axis, whose elements are gathered one by one, where the tensor is smallest.
std::vector<ResizedAxis> resized_axes(const Tensor& input, const InterpolateOptions& options) {
  std::vector<int> axes;
  for (int axis = 2; axis < input.ndim(); ++axis) axes.push_back(axis);
  if (options.axes) {
    axes = ops::resolve_axes(kInterpolate, *options.axes, input.shape());
  } else if (axes.empty()) {
    throw ShapeError(message(ops::heading(kInterpolate), "the input must be (batch, channels, ",
                             "spatial axes...), not ", input.shape(), "; or give axes"));
  }
  for (const auto& [option, count] : {std::pair("size", options.size.size()),
                                      std::pair("scale_factor", options.scale_factor.size()),
                                      std::pair("roi", options.roi.size())}) {
    if (count <= 1 || count == axes.size()) continue;
    throw ShapeError(message(ops::heading(kInterpolate), option, " has ", count, " values, but ",
                             axes.size(), " axes of ", input.shape(), " are resized"));
  }
  std::vector<ResizedAxis> resized;
  for (size_t k = 0; k < axes.size(); ++k) {
    const auto own = [k](const auto& values) { return values[values.size() == 1 ? 0 : k]; };
    ResizedAxis each{.axis = axes[k], .from = input.shape(axes[k])};
    if (!options.scale_factor.empty()) each.scale = own(options.scale_factor);
    each.to = options.size.empty() ? scaled_size(each.from, own(options.scale_factor))
                                   : own(options.size);
    if (options.recompute_scale_factor || options.align_corners) each.scale.reset();
    if (!options.roi.empty()) each.roi = own(options.roi);
    if (each.changes_nothing()) continue;
    if (each.from == 0 || each.to == 0 || !graph::provably_at_most(0, each.to)) {
      throw ShapeError(message(ops::heading(kInterpolate), "axis ", each.axis, " would go from ",
                               each.from, " to ", each.to, " elements; both must be at least 1"));
    }
    resized.push_back(each);
  }
  std::ranges::sort(resized, {}, [](const ResizedAxis& each) {
    return graph::provably_at_most(each.to, each.from) ? std::pair(0, each.axis)
                                                       : std::pair(1, -each.axis);
  });
  return resized;
}

/// Resizes one axis, which has no roles.
class AxisResizer {
 public:
  AxisResizer(const Tensor& x, const ResizedAxis& resized, const InterpolateOptions& options)
      : x_(x), resized_(resized), options_(options), real_(ops::position_dtype(x)) {}

  Tensor resize() const {
    if (options_.mode == Interpolation::Area) {
      return adaptive_average(x_, resized_.axis, resized_.to);
    }
    return is_nearest(options_.mode) ? nearest() : filtered();
  }

  /// Whether each output lies beyond the input, as only a crop's may. It broadcasts to the result.
  Tensor is_beyond() const {
    const auto [numerator, denominator] = sources();
    return on_axis((numerator < 0) | (numerator > real(resized_.from - 1) * denominator));
  }

 private:
  /// Kept apart, so that a tie between two elements is exact.
  struct Fraction {
    Tensor numerator;
    Tensor denominator;
  };

  Tensor real(const Scalar& value) const {
    return ops::to_tensor(kInterpolate, value, real_, x_.device());
  }
  Tensor counting(const Size& count) const {
    return Tensor::arange(count, x_.device()).astype(real_);
  }
  Tensor on_axis(const Tensor& table) const { return along(table, x_.ndim() - 1 - resized_.axis); }

  /// The elements of the input to one of the output. PyTorch's antialiasing aligns corners by
  /// changing this alone.
  Fraction step() const {
    if (options_.align_corners) {
      return {real(resized_.from - 1) * (real(resized_.to) > 1), maximum(real(resized_.to - 1), 1)};
    }
    if (!resized_.scale) return {real(resized_.from), real(resized_.to)};
    // PyTorch's plain linear mode copies an axis that keeps its size, whatever the scale.
    const bool may_copy =
        options_.mode == Interpolation::Linear && !options_.antialias && !options_.coordinates;
    const Tensor scale = real(*resized_.scale);
    return {real(1), may_copy ? where(real(resized_.from - resized_.to) == 0, 1, scale) : scale};
  }

  /// Where each output lies in the input.
  Fraction sources() const {
    using enum Coordinates;
    const Tensor i = counting(resized_.to);
    const Tensor last = real(resized_.from - 1);
    const Tensor count = real(resized_.to);
    const Tensor gaps = maximum(count - 1, 1);
    const auto [inputs, outputs] = step();
    const Tensor centred = (i + 0.5) * inputs - 0.5 * outputs;
    switch (options_.coordinates.value_or(
        options_.align_corners && !options_.antialias ? AlignCorners : HalfPixel)) {
      case HalfPixel:
        return {centred, outputs};
      case HalfPixelSymmetric:
        return {(i + 0.5 - 0.5 * count) * inputs + 0.5 * last * outputs, outputs};
      case PytorchHalfPixel:
        return {where(count > 1, centred, 0), outputs};
      case AlignCorners:
        return {i * last, gaps};
      case Asymmetric:
        return {i * inputs, outputs};
      case TfHalfPixelForNn:
        return {(i + 0.5) * inputs, outputs};
      case TfCropAndResize:
        break;
    }
    const Tensor passed = where(count > 1, i, 0.5);
    return {(resized_.roi.first * (gaps - passed) + resized_.roi.second * passed) * last, gaps};
  }

  /// The elements at whole `positions`, whose axes replace this one. The ends repeat.
  Tensor elements_at(const Tensor& positions) const {
    const Tensor table = clip(positions.astype(DType::Int64), 0, Scalar(resized_.from - 1));
    return ops::take_along(x_, table.contiguous(), resized_.axis, false);
  }

  /// The whole number of times that the nearest mode repeats each element, if it does.
  std::optional<Size> repeats() const {
    using enum Coordinates;
    const bool floors = options_.rounding == NearestRounding::Floor;
    const Coordinates coordinates = options_.coordinates.value_or(Asymmetric);
    const bool is_even = coordinates == Asymmetric || coordinates == TfHalfPixelForNn
                             ? floors
                             : coordinates != AlignCorners && coordinates != TfCropAndResize &&
                                   !floors && options_.rounding != NearestRounding::Ceil;
    const std::optional<Size> times = roles::quotient(resized_.to, resized_.from);
    if (!is_even || !times || !times->is_constant()) return {};
    const auto factor = static_cast<double>(times->offset());
    return resized_.scale.value_or(factor) == factor ? times : std::nullopt;
  }

  /// PyTorch rounds the step and its multiples to float32, which decides some positions.
  Tensor nearest_in_float32() const {
    const auto [inputs, outputs] = step();
    Tensor ratio = inputs / outputs;
    // A GPU's quotient may be a little off.
    if (resized_.scale) {
      ratio = real(1 / *resized_.scale);
    } else if (resized_.from.is_constant() && resized_.to.is_constant()) {
      ratio = real(static_cast<double>(resized_.from.offset()) /
                   static_cast<double>(resized_.to.offset()));
    }
    const double shift = options_.mode == Interpolation::NearestExact ? 0.5 : 0;
    return (counting(resized_.to) + shift).astype(DType::Float32) * ratio.astype(DType::Float32);
  }

  Tensor nearest() const {
    if (const auto times = repeats()) return repeat(x_, *times, resized_.axis);
    if (!options_.coordinates) return elements_at(nearest_in_float32());
    using enum NearestRounding;
    const auto [numerator, denominator] = sources();
    const NearestRounding rounding = options_.rounding;
    // Rounding up is rounding the negative down.
    const int sign = rounding == Floor || rounding == RoundPreferCeil ? 1 : -1;
    const double half = rounding == Floor || rounding == Ceil ? 0 : 0.5;
    return elements_at(sign * floor_divide(sign * numerator + half * denominator, denominator));
  }

  /// At least as many as lie within `radius` steps of a point, on both sides.
  Size taps_within(int64_t radius) const {
    Size plain = 2 * radius;
    if (!options_.antialias) return plain;
    if (resized_.scale) {
      return symbolic::maximum(scaled_size(plain, 1 / *resized_.scale) + 1, plain);
    }
    const int64_t less = options_.align_corners ? 1 : 0;
    return symbolic::simplify(symbolic::maximum(
        ceil_divide(plain * (resized_.from - less), symbolic::maximum(resized_.to - less, 1)),
        plain));
  }

  Tensor filtered() const {
    const bool is_cubic = options_.mode == Interpolation::Cubic;
    const int64_t radius = is_cubic ? 2 : 1;
    const auto [numerator, denominator] = sources();
    const auto [inputs, outputs] = step();
    const Tensor centres = numerator / denominator;
    const Tensor stretch = options_.antialias ? maximum(inputs / outputs, 1) : real(1);
    // The tables are (taps, outputs).
    const Tensor positions =
        floor(centres - radius * stretch) + 1 + expand_dims(counting(taps_within(radius)), 1);
    const Tensor distances = abs(positions - centres) / stretch;
    const double coefficient =
        options_.cubic_coefficient.value_or(options_.antialias ? -0.5 : kCubicCoefficient);
    Tensor weights = is_cubic ? cubic_weights(distances, coefficient) : maximum(1 - distances, 0);
    const bool excludes = options_.exclude_outside.value_or(options_.antialias);
    if (excludes) {
      weights = where((positions >= 0) & (positions < real(resized_.from)), weights, 0);
    }
    if (excludes || options_.antialias) {
      const Tensor totals = sum(weights, 0);
      weights = weights / where(totals == 0, 1, totals);
    }
    weights = on_axis(weights.astype(x_.dtype()).contiguous());
    const Tensor terms = weights * elements_at(positions);
    // A wide filter has spare taps, which must not spread a NaN.
    return sum(options_.antialias ? where(weights != 0, terms, 0) : terms, resized_.axis);
  }

  const Tensor& x_;
  const ResizedAxis& resized_;
  const InterpolateOptions& options_;
  DType real_;
};

}  // namespace

Tensor interpolate(const Tensor& input, const InterpolateOptions& options) {
  const ops::OperationScope scope(kInterpolate);
  check_interpolation(options);
  const std::vector<ResizedAxis> axes = resized_axes(input, options);
  const Precision precision(input.dtype());
  Tensor x = is_nearest(options.mode) ? input.unnamed() : precision.widen(input.unnamed());
  std::optional<Tensor> is_beyond;
  for (const ResizedAxis& resized : axes) {
    const AxisResizer resizer(x, resized, options);
    if (!options.roi.empty()) {
      is_beyond = is_beyond ? *is_beyond | resizer.is_beyond() : resizer.is_beyond();
    }
    x = resizer.resize();
  }
  if (is_beyond) x = where(*is_beyond, options.extrapolation_value, x).astype(x.dtype());
  if (!is_nearest(options.mode)) x = precision.round(x);
  if (input.roles() == nullptr) return x;
  std::vector<roles::Axis> named = roles::axes_of(input);
  for (const ResizedAxis& resized : axes) {
    const auto last = [&](const Tensor& y) { return moveaxis(y, {resized.axis}, {-1}); };
    named[resized.axis] = roles::axes_of(roles::follow_resampling(last(x), last(input), 1)).back();
  }
  return roles::with_roles(x, std::move(named));
}

}  // namespace quorem::nn
