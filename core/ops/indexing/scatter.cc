#include <algorithm>

#include "core/ir/message.h"
#include "core/ops/indexing/indices.h"
#include "core/ops/indexing/scatter.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/reductions.h"
#include "quorem/scans.h"

namespace quorem {
namespace {

/// To limit rounding error, floats are scatter-added in batches, each into its own zeroed array. A
/// batch is long enough that those zeros are a small part of the traffic.
constexpr int64_t kShortestBatch = 1024;
constexpr int64_t kValuesForEachZero = 4;
/// Integers need batches only so that threads can share a long line.
constexpr int64_t kShortestIntegerBatch = int64_t{1} << 16;

Tensor add_in_batches(const Tensor& base, const Tensor& indices, const Tensor& values,
                      graph::Scatter how, int64_t batches) {
  const int axis = how.axis++;
  const int64_t count = indices.shape(axis).offset();
  const int64_t length = (count + batches - 1) / batches;
  SizePairs widths(base.ndim(), {0, 0});
  widths[axis].second = batches * length - count;
  const auto cut = [&](const Tensor& x) {
    return x.unnamed().pad(widths).reshape(ops::splice(x.shape(), axis, {batches, length}));
  };
  const Shape shape = ops::splice(base.shape(), axis, {batches, base.shape(axis)});
  // Subtracting leaves a negative zero as it is where nothing is added.
  const Tensor parts = primitives::scatter(zeros(shape, base.dtype(), base.device()), cut(indices),
                                           cut(-values), how);
  return base - sum(parts, axis);
}

}  // namespace

Tensor ops::scatter_sum(const Tensor& base, const Tensor& indices, const Tensor& values, int axis,
                        bool checked) {
  const DType dtype = base.dtype();
  if (itemsize(dtype) < 4) {
    const DType wide = is_floating(dtype) ? DType::Float32 : DType::Int32;
    return scatter_sum(base.astype(wide), indices, values.astype(wide), axis, checked)
        .astype(dtype);
  }
  const graph::Scatter how{.axis = axis, .checked = checked, .adds = true};
  Tensor whole = primitives::scatter(base, indices, values, how);
  const Size& count = indices.shape(axis);
  const Size& size = base.shape(axis);
  if (!count.is_constant() || !size.is_constant()) return whole;
  const int64_t shortest = is_inexact(dtype) ? kShortestBatch : kShortestIntegerBatch;
  const int64_t batches =
      count.offset() / kValuesForEachZero / std::max(size.offset(), shortest / kValuesForEachZero);
  return batches < 2 ? whole : add_in_batches(base, indices, values, how, batches);
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Operand& values, int axis) {
  constexpr std::string_view kName = "scatter_add";
  axis = ops::resolve_axis(kName, axis, x.shape());
  const DType given = ops::promote(kName, x, values);
  if (x.dtype() == DType::Bool || ops::kind_rank(given) > ops::kind_rank(x.dtype())) {
    throw DTypeError(message(ops::heading(kName), "cannot add ", given, " to a tensor of ",
                             x.dtype(), "; cast it with astype"));
  }
  const Tensor terms = ops::to_tensor(kName, values, ops::accumulator(x.dtype()), x.device());
  ops::common_device(kName, std::vector{x, terms});
  if (indices.ndim() != x.ndim() || terms.ndim() > x.ndim()) {
    throw ShapeError(message(ops::heading(kName), "shapes ", x.shape(), ", ", indices.shape(),
                             " and ", terms.shape(),
                             " need the same number of axes; use expand_dims"));
  }
  const Size count = ops::broadcast_shapes(kName, indices.shape(), terms.shape())[axis];
  const Shape shape = ops::splice(x.shape(), axis, {count});
  const Tensor positions = ops::kept_in_sight(ops::as_indices(kName, x, indices), x, axis);
  return ops::scatter_sum(x, ops::checked_broadcast(kName, positions, shape),
                          ops::checked_broadcast(kName, terms, shape), axis);
}

}  // namespace quorem
