#include "core/ops/gather.h"

#include <limits>
#include <numeric>

#include "core/message.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "core/runtime/realize.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem {
namespace {

Tensor as_indices(std::string_view name, const Tensor& x, const Tensor& indices) {
  runtime::common_device(name, std::vector{x, indices});
  if (!is_integer(indices.dtype())) {
    throw DTypeError(message(name, ": indices must be integers, not ", indices.dtype(),
                             indices.dtype() == DType::Bool ? "; select by a mask with `where`"
                                                            : "; cast them with astype"));
  }
  // The largest would wrap to small negative numbers, which are in range.
  const bool may_wrap = indices.dtype() == DType::UInt64;
  return (may_wrap ? minimum(indices, std::numeric_limits<int64_t>::max()) : indices)
      .astype(DType::Int64);
}

Tensor take_along(std::string_view name, const Tensor& x, const Tensor& indices, int axis) {
  const Shape result = ops::splice(x.shape(), axis, indices.shape());
  ops::check_shape(name, result, {x.shape(), indices.shape()});
  const Size count = symbolic::element_count(indices.shape());
  const Tensor line = primitives::reshape(as_indices(name, x, indices),
                                          ops::splice(Shape(x.ndim(), 1), axis, {count}));
  const Tensor everywhere = primitives::broadcast(line, ops::splice(x.shape(), axis, {count}));
  return primitives::reshape(primitives::gather(x, everywhere, axis), result);
}

}  // namespace

Tensor ops::take_cells(const Tensor& x, const std::vector<AxisIndices>& picks, int position) {
  std::vector<int> axes;
  Shape picked_sizes;
  Shape index_shape;
  for (const auto& [axis, indices] : picks) {
    axes.push_back(axis);
    picked_sizes.push_back(x.shape(axis));
    index_shape = broadcast_shapes("indexing", index_shape, indices.shape());
  }
  std::vector<int> destinations(axes.size());
  std::iota(destinations.begin(), destinations.end(), position);
  const Tensor grouped = moveaxis(x, axes, destinations);
  if (picks.size() == 1) return take_along("indexing", grouped, picks.front().indices, position);

  // Taking from 0, 1, ... checks each index against its own axis, and resolves negative ones.
  Tensor address = zeros(index_shape, DType::Int64, x.device());
  for (const auto& [axis, indices] : picks) {
    const Tensor positions = Tensor::arange(x.shape(axis), x.device());
    address = address * Scalar(x.shape(axis)) +
              take_along("indexing", positions, primitives::broadcast(indices, index_shape), 0);
  }
  Shape merged = grouped.shape();
  merged.erase(merged.begin() + position + 1, merged.begin() + position + std::ssize(picks));
  merged[position] = symbolic::element_count(picked_sizes);
  return take_along("indexing", primitives::reshape(grouped, merged), address, position);
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  if (!axis) return take_along("take", ops::flatten(x), indices, 0);
  return take_along("take", x, indices, ops::resolve_axis("take", *axis, x.shape()));
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  constexpr std::string_view kName = "take_along_axis";
  axis = ops::resolve_axis(kName, axis, x.shape());
  if (indices.ndim() != x.ndim()) {
    throw ShapeError(message(kName, ": shapes ", x.shape(), " and ", indices.shape(),
                             " need the same number of axes; use expand_dims, or take"));
  }
  const Shape common = ops::broadcast_shapes(
      message(kName, " of ", x.shape(), " by ", indices.shape()), ops::splice(x.shape(), axis, {1}),
      ops::splice(indices.shape(), axis, {1}));
  return primitives::gather(
      ops::checked_broadcast(kName, x, ops::splice(common, axis, {x.shape(axis)})),
      ops::checked_broadcast(kName, as_indices(kName, x, indices),
                             ops::splice(common, axis, {indices.shape(axis)})),
      axis);
}

}  // namespace quorem
