#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/nn/spatial/cubic.h"
#include "core/nn/spatial/windows.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/gradients.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

/// Brings positions within an axis whose last element is at `last`, unless the padding is zeros.
Tensor padded_positions(Tensor x, const Tensor& last, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::Zeros) return x;
  if (options.padding_mode == GridPadding::Reflection) {
    const double margin = options.align_corners ? 0 : 0.5;
    const Tensor span = maximum(last + 2 * margin, 1);
    const Tensor folded = remainder(x + margin, 2 * span);
    x = where(folded > span, 2 * span - folded, folded) - margin;
  }
  return where(x <= 0, 0, where(x >= last, last, x));
}

/// The elements that each point reads, of shape (batch, taps, points).
struct GridTaps {
  /// int64. Negative for a tap outside the input.
  Tensor positions;
  Tensor weights;
};

/// `coordinates` are (batch, 1, points).
GridTaps taps_along(const Tensor& coordinates, const Size& size, const GridSampleOptions& options) {
  const Tensor last =
      ops::to_tensor("grid_sample", size - 1, coordinates.dtype(), coordinates.device());
  Tensor x = options.align_corners ? (coordinates + 1) / 2 * last
                                   : ((coordinates + 1) * (last + 1) - 1) / 2;
  const bool is_cubic = options.mode == Interpolation::Cubic;
  // A cubic pads each tap, and the other modes the point.
  if (!is_cubic) x = padded_positions(x, last, options);
  Tensor positions = round(stop_gradient(x));
  Tensor weights = ones_like(x);
  if (options.mode != Interpolation::Nearest) {
    const Tensor offsets =
        expand_dims(arange(is_cubic ? -1 : 0, is_cubic ? 3 : 2, 1, x.dtype(), x.device()), 1);
    const Tensor below = floor(stop_gradient(x));
    const Tensor fraction = x - below;
    positions = below + offsets;
    weights = is_cubic ? cubic_weights(abs(offsets - fraction), kCubicCoefficient)
                       : where(offsets == 0, 1 - fraction, fraction);
  }
  if (is_cubic) positions = padded_positions(positions, last, options);
  return {where((positions >= 0) & (positions <= last), positions.astype(DType::Int64), -1),
          weights};
}

/// The taps of the outer axes with those of one more, which has `size` elements.
GridTaps joined_taps(const GridTaps& outer, const GridTaps& inner, const Size& size) {
  const Tensor rows = expand_dims(outer.positions, 2);
  const Tensor columns = expand_dims(inner.positions, 1);
  const Tensor positions = where((rows < 0) | (columns < 0), -1, rows * Scalar(size) + columns);
  const Tensor weights = expand_dims(outer.weights, 2) * expand_dims(inner.weights, 1);
  return {flatten(positions, 1, 2), flatten(weights, 1, 2)};
}

void check_grid(const Tensor& input, const Tensor& grid, Interpolation mode) {
  const std::string heading = ops::heading("grid_sample");
  const int rank = input.ndim() - 2;
  if (rank < 1 || grid.ndim() != input.ndim() || grid.shape(-1) != rank ||
      !graph::provably_equal(grid.shape(0), input.shape(0))) {
    throw ShapeError(message(heading, "shapes ", input.shape(), " and ", grid.shape(),
                             " must be (batch, channels, spatial axes...) and (batch, as many ",
                             "axes..., a coordinate for each)", roles::note({input, grid})));
  }
  for (int axis = 2; axis < input.ndim(); ++axis) {
    if (input.shape(axis) != 0) continue;
    throw ShapeError(message(heading, "a spatial axis of ", input.shape(), " is empty"));
  }
  if (!is_floating(grid.dtype())) {
    throw DTypeError(message(heading, "the grid must be floats, not ", grid.dtype()));
  }
  if (mode == Interpolation::NearestExact || mode == Interpolation::Area) {
    throw std::invalid_argument(heading + "the mode must be nearest, linear or cubic");
  }
  ops::common_device("grid_sample", std::vector{input, grid});
}

}  // namespace

Tensor grid_sample(const Tensor& input, const Tensor& grid, const GridSampleOptions& options) {
  const ops::OperationScope scope("grid_sample");
  check_grid(input, grid, options.mode);
  const Precision precision(common_dtype("grid_sample", input, {grid}));
  const int rank = input.ndim() - 2;
  const Tensor points = matrix_transpose(flatten(precision.widen(grid.unnamed()), 1, rank));
  const auto taps_of = [&](int k) {
    return taps_along(primitives::narrow(points, 1, rank - 1 - k, rank - k), input.shape(2 + k),
                      options);
  };
  GridTaps taps = taps_of(0);
  for (int k = 1; k < rank; ++k) taps = joined_taps(taps, taps_of(k), input.shape(2 + k));

  // The channels share the taps. From here on the axes are (batch, channels, taps, points).
  const Tensor positions = expand_dims(taps.positions.contiguous(), 1);
  const Tensor source = flatten(precision.widen(input.unnamed()), 2);
  const Shape each = ops::splice(positions.shape(), 1, {input.shape(1)});
  ops::check_shape("grid_sample", each, {input.shape(), grid.shape()});
  Tensor terms = primitives::reshape(
      primitives::gather(source, flatten(broadcast_to(positions, each), 2), 2, false), each);
  if (options.mode != Interpolation::Nearest) {
    terms = terms * expand_dims(taps.weights.contiguous(), 1);
  }
  Shape shape = ops::splice(grid.shape(), 0, {input.shape(0), input.shape(1)});
  shape.pop_back();
  const Tensor result =
      precision.round(primitives::reshape(sum(where(positions >= 0, terms, 0), 2), shape));
  std::vector<roles::Axis> axes = roles::axes_of(grid);
  const std::vector<roles::Axis> given = roles::axes_of(input);
  const std::optional<roles::Axis> batch = roles::unify(given[0], axes[0]);
  if (!batch) throw RoleError(roles::conflict("grid_sample: the batch", given[0], axes[0]));
  axes[0] = given[1];
  axes.insert(axes.begin(), *batch);
  axes.pop_back();
  return roles::with_roles(result, std::move(axes));
}

Tensor affine_grid(const Tensor& theta, const Shape& size, bool align_corners) {
  constexpr std::string_view kName = "affine_grid";
  const ops::OperationScope scope(kName);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank < 1 || !graph::provably_equal(theta.shape(), {size[0], rank, rank + 1})) {
    throw ShapeError(message(
        ops::heading(kName), "theta has shape ", theta.shape(), " and size is ", size,
        ", but a size of (batch, channels, n spatial axes...) needs ", "(batch, n, n + 1)"));
  }
  ops::check_shape(kName, size);
  const Precision precision(theta.dtype());
  const Tensor maps = precision.widen(roles::forget(roles::forget(theta, 1), 2));
  std::vector<int> spatial(rank);
  for (int k = 0; k < rank; ++k) spatial[k] = 1 + k;
  const auto column = [&](int k) { return expand_dims(maps[{Ellipsis(), Size(k)}], spatial); };
  Tensor grid = column(rank);
  for (int k = 0; k < rank; ++k) {
    const Size& count = size[size.size() - 1 - k];
    const Tensor twice = 2 * Tensor::arange(count, theta.device()) - Scalar(count - 1);
    const Size span = align_corners ? symbolic::maximum(count - 1, 1) : count;
    grid = grid + along(precision.widen(twice) / Scalar(span), k + 1) * column(k);
  }
  return precision.round(grid);
}

}  // namespace quorem::nn
