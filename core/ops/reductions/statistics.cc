#include "quorem/statistics.h"

#include <cmath>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/reductions/deviation.h"
#include "core/ops/roles/pattern.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/tape.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/sorting.h"

namespace quorem {
namespace {

using codegen::Operation;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// What is reduced and over which axes, be they given by position or by role. Every step on the way
/// keeps the axes, so that it broadcasts against the elements.
class Reduction {
 public:
  Reduction(std::string_view name, const Tensor& x, const Axes& axes, bool keepdims)
      : name_(name), elements_(x), keepdims_(keepdims) {
    if (axes.roles()) {
      const roles::Reduction& split = split_.emplace(name, x, axes);
      elements_ = split.operand();
      axes_ = split.axes();
    } else {
      axes_ = ops::resolve_axes(name, axes, x.shape());
    }
  }

  const std::vector<int>& axes() const { return axes_; }
  const Tensor& elements() const { return elements_; }
  Tensor floats() const {
    return elements_.astype(ops::accumulator(ops::floating(elements_.dtype())));
  }

  Tensor by(Operation operation, const Tensor& values) const {
    return primitives::reduce(operation, values, axes_);
  }
  Tensor total(const Tensor& values) const { return sum(values, axes_, true); }

  void refuse_empty() const {
    for (const int axis : axes_) {
      if (graph::provably_at_most(1, elements_.shape(axis))) continue;
      throw ShapeError(message(ops::heading(name_), "axis ", axis, " of shape ", elements_.shape(),
                               elements_.shape(axis) == 0 ? " is" : " may be",
                               " empty, and then there is no answer"));
    }
  }

  Tensor finish(const Tensor& result) const {
    if (split_) return split_->finish(result, keepdims_);
    return keepdims_ ? result : squeeze(result, axes_);
  }
  Tensor finish_float(const Tensor& result) const {
    return finish(result.astype(ops::floating(elements_.dtype())));
  }

 private:
  std::string_view name_;
  std::optional<roles::Reduction> split_;
  Tensor elements_;
  std::vector<int> axes_;
  bool keepdims_;
};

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
  return reduction.total(~isnan(reduction.elements())).astype(reduction.floats().dtype());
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

std::vector<Tensor> quantiles(std::string_view name, const Tensor& x,
                              const std::vector<double>& shares, const Axes& axes, bool keepdims) {
  const ops::OperationScope scope(name);
  const Reduction reduction(name, x, axes, keepdims);
  reduction.refuse_empty();
  Tensor lines = reduction.floats();
  Shape kept = lines.shape();
  Size count = 1;
  std::vector<int> last;
  for (const int axis : reduction.axes()) {
    count = count * std::exchange(kept[axis], 1);
    last.push_back(-1 - static_cast<int>(last.size()));
  }
  if (!count.is_constant()) {
    throw ShapeError(message(ops::heading(name), "the number of cells, ", count,
                             ", depends on a Dim; sort them, and index the result"));
  }
  const bool is_one_axis = last.size() == 1;
  if (!is_one_axis) {
    lines = moveaxis(lines.unnamed(), reduction.axes(), last);
    lines = flatten(expand_dims(lines, -1), -1 - static_cast<int>(last.size()));
  }
  const int axis = is_one_axis ? reduction.axes().front() : lines.ndim() - 1;
  lines = sort(lines, axis);
  const auto ranked = [&](int64_t rank) { return primitives::narrow(lines, axis, rank, rank + 1); };
  const int64_t highest = count.offset() - 1;

  std::vector<Tensor> results;
  for (const double share : shares) {
    if (std::isnan(share) || share < 0 || share > 1) {
      throw std::invalid_argument(message(name, ": q is ", share, ", and must be from 0 to 1"));
    }
    const double position = share * static_cast<double>(highest);
    const auto rank = static_cast<int64_t>(position);
    const double weight = position - static_cast<double>(rank);
    Tensor value = ranked(rank);
    if (weight > 0) {
      // Their difference might overflow, and a blend of two equal values might round.
      const Tensor next = ranked(rank + 1);
      value = where(value == next, value, (value * (1 - weight)) + (next * weight));
    }
    value = where(isnan(ranked(highest)), kNan, value);
    results.push_back(reduction.finish_float(primitives::reshape(value, kept)));
  }
  return results;
}

}  // namespace

Tensor nanmax(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme_number({"nanmax", x, axes, keepdims}, Operation::Maximum);
}

Tensor nanmin(const Tensor& x, const Axes& axes, bool keepdims) {
  return extreme_number({"nanmin", x, axes, keepdims}, Operation::Minimum);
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
  const Reduction reduction("nanvar", x, axes, keepdims);
  return reduction.finish_float(variance_of_numbers(reduction, correction));
}

Tensor nanstd(const Tensor& x, const Axes& axes, bool keepdims, double correction) {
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
  const Reduction reduction("vector_norm", x, axes, keepdims);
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

Tensor quantile(const Tensor& x, double share, const Axes& axes, bool keepdims) {
  return quantiles("quantile", x, {share}, axes, keepdims).front();
}

Tensor quantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes,
                bool keepdims) {
  if (shares.empty())
    throw ShapeError(ops::heading("quantile") + "q is empty; give one value or more");
  return stack(quantiles("quantile", x, shares, axes, keepdims));
}

Tensor median(const Tensor& x, const Axes& axes, bool keepdims) {
  return quantiles("median", x, {0.5}, axes, keepdims).front();
}

}  // namespace quorem
