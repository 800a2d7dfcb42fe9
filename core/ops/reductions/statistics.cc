#include "quorem/statistics.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/reductions/deviation.h"
#include "core/ops/reductions/reduction.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/tape.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem {
namespace {

using codegen::Operation;
using ops::Reduction;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor extreme_number(const Reduction& reduction, Operation operation) {
  reduction.refuse_empty();
  const Tensor& x = reduction.elements();
  if (!is_floating(x.dtype())) return reduction.finish(reduction.by(operation, x));
  const double loser = operation == Operation::Maximum ? -HUGE_VAL : HUGE_VAL;
  return reduction.finish(where(reduction.by(Operation::Minimum, isnan(x)), kNan,
                                reduction.by(operation, where(isnan(x), loser, x))));
}

/// How many elements are not NaN.
Tensor number_count(const Reduction& reduction) {
  return reduction.total(~isnan(reduction.elements()))
      .astype(real_dtype(reduction.floats().dtype()));
}

/// Of the `values` at the elements that are not NaN.
Tensor mean_of_numbers(const Reduction& reduction, const Tensor& values) {
  return reduction.total(where(isnan(reduction.elements()), 0, values)) / number_count(reduction);
}

Tensor variance_of_numbers(const Reduction& reduction, double correction) {
  const Tensor x = reduction.floats();
  // Shifting by the maximum makes equal values exactly zero, so that their mean is exact.
  const Tensor largest =
      reduction.by(Operation::Maximum, where(isnan(x), -HUGE_VAL, gradients::detached(x)));
  const Tensor center = mean_of_numbers(reduction, x - largest) + largest;
  const Tensor deviations = where(isnan(x), 0, x - center);
  const Tensor freedom = number_count(reduction) - correction;
  return where(freedom > 0, reduction.total(square(deviations)) / freedom, kNan);
}

Tensor position_of_extreme(std::string_view name, const Tensor& x, std::optional<int> axis,
                           bool keepdims, Operation operation) {
  const ops::OperationScope scope(name);
  const Tensor extreme = extreme_number({name, x, axis ? Axes(*axis) : Axes(), true}, operation);
  return argmax(x == extreme, axis, keepdims);
}

/// Weights that have the sizes of `axes`, with those in their places among the axes of `x`.
Tensor placed_weights(const Tensor& weights, const Tensor& x, const Axes& axes) {
  if (graph::provably_equal(weights.shape(), x.shape())) return weights;
  const std::vector<int> places = ops::resolve_axes("average", axes, x.shape());
  Shape wanted;
  for (const int axis : places) wanted.push_back(x.shape(axis));
  if (!graph::provably_equal(weights.shape(), wanted)) {
    throw ShapeError(message(ops::heading("average"), "the weights have shape ", weights.shape(),
                             ", but need the shape of x, ", x.shape(),
                             ", or that of the axes that are given"));
  }
  std::vector<int> first(places.size());
  std::iota(first.begin(), first.end(), 0);
  wanted.resize(x.ndim(), 1);
  return moveaxis(weights.unnamed().reshape(wanted), first, places);
}

}  // namespace

Tensor nanmax(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme_number({"nanmax", x, axes, keepdims}, Operation::Maximum);
}

Tensor nanmin(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme_number({"nanmin", x, axes, keepdims}, Operation::Minimum);
}

Tensor nanargmax(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("nanargmax", x, axis, keepdims, Operation::Maximum);
}

Tensor nanargmin(const Tensor& x, std::optional<int> axis, bool keepdims) {
  return position_of_extreme("nanargmin", x, axis, keepdims, Operation::Minimum);
}

Tensor nanprod(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reduction reduction("nanprod", x, axes, keepdims);
  const Tensor& elements = reduction.elements();
  return reduction.finish(prod(where(isnan(elements), true, elements), reduction.axes(), true));
}

Tensor nansum(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reduction reduction("nansum", x, axes, keepdims);
  const Tensor& elements = reduction.elements();
  return reduction.finish(reduction.total(where(isnan(elements), false, elements)));
}

Tensor nanmean(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reduction reduction("nanmean", x, axes, keepdims);
  return reduction.finish_float(mean_of_numbers(reduction, reduction.floats()));
}

Tensor nanvar(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  primitives::require_real("nanvar", x);
  const Reduction reduction("nanvar", x, axes, keepdims);
  return reduction.finish_float(variance_of_numbers(reduction, correction));
}

Tensor nanstd(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
  primitives::require_real("nanstd", x);
  const Reduction reduction("nanstd", x, axes, keepdims);
  return reduction.finish_float(ops::deviation(variance_of_numbers(reduction, correction)));
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  const Reduction reduction("logsumexp", x, axes, keepdims);
  const Tensor elements = reduction.floats();
  const Tensor peak = reduction.by(Operation::Maximum, gradients::detached(elements));
  const Tensor shift = where(isfinite(peak), peak, 0);
  const Tensor total = reduction.total(exp(elements - shift));
  // A row of -inf takes no gradient, where that of the logarithm would be 0/0.
  const Tensor is_impossible = total == 0;
  return reduction.finish_float(log(total + is_impossible) +
                                where(is_impossible, -HUGE_VAL, shift));
}

Tensor vector_norm(const Tensor& x, const Axes& axes, bool keepdims, double order) {
  const Reduction reduction("vector_norm", is_complex(x.dtype()) ? abs(x) : x, axes, keepdims);
  const Tensor sizes = abs(reduction.floats());
  if (order == 0) return reduction.finish_float(reduction.total(sizes != 0));
  if (order == HUGE_VAL) {
    return reduction.finish_float(maximum(reduction.by(Operation::Maximum, sizes), 0));
  }
  if (order == -HUGE_VAL) return reduction.finish_float(reduction.by(Operation::Minimum, sizes));
  // A root has no slope at zero. As in PyTorch, a zero vector's gradient is zero.
  const Tensor total = reduction.total(pow(sizes, order));
  if (order <= 1) return reduction.finish_float(pow(total, 1 / order));
  return reduction.finish_float(where(total == 0, 0, pow(where(total == 0, 1, total), 1 / order)));
}

Tensor average(const Tensor& x, const Tensor& weights, const Axes& axes, bool keepdims) {
  const ops::OperationScope scope("average");
  const DType dtype = ops::floating(ops::promote("average", x.dtype(), weights.dtype()));
  const Tensor values = x.astype(ops::accumulator(dtype));
  const Tensor shares = placed_weights(weights, x, axes).astype(values.dtype()) * ones_like(values);
  const auto total = [&](const Tensor& terms) {
    const Reduction reduction("average", terms, axes, keepdims);
    return reduction.finish(reduction.total(reduction.elements()));
  };
  return (total(values * shares) / total(shares)).astype(dtype);
}

}  // namespace quorem
