#include <cmath>
#include <stdexcept>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ops/positions.h"
#include "core/ops/reductions/reduction.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/sorting.h"
#include "quorem/statistics.h"

namespace quorem {
namespace {

enum class Nan : uint8_t { Wins, IsLeftOut };

/// The position, among sorted elements, at which a method reads the line through them.
template <class Position>
Position adjusted(const Position& position, QuantileMethod method, const auto& round_to_even) {
  using std::ceil, std::floor;
  if (method == QuantileMethod::Lower) return floor(position);
  if (method == QuantileMethod::Higher) return ceil(position);
  if (method == QuantileMethod::Nearest) return round_to_even(position);
  return method == QuantileMethod::Midpoint ? (floor(position) + ceil(position)) / 2 : position;
}

/// The elements of each result, sorted along one axis, where NaN comes last.
class SortedLines {
 public:
  SortedLines(const ops::Reduction& reduction, QuantileMethod method)
      : method_(method),
        lines_(interpolates() ? reduction.floats() : reduction.elements()),
        kept_(lines_.shape()) {
    std::vector<int> last;
    for (const int axis : reduction.axes()) {
      kept_[axis] = 1;
      last.push_back(-1 - static_cast<int>(last.size()));
    }
    const bool is_one_axis = last.size() == 1;
    if (!is_one_axis) {
      lines_ = moveaxis(lines_.unnamed(), reduction.axes(), last);
      lines_ = flatten(expand_dims(lines_, -1), -1 - static_cast<int>(last.size()));
    }
    axis_ = is_one_axis ? reduction.axes().front() : lines_.ndim() - 1;
    lines_ = sort(lines_, axis_);
  }

  bool interpolates() const {
    return method_ == QuantileMethod::Linear || method_ == QuantileMethod::Midpoint;
  }

  Tensor quantile(double share, Nan nan) const {
    return primitives::reshape(nan == Nan::Wins ? of_all(share) : of_numbers(share), kept_);
  }

 private:
  /// Their difference might overflow, and a blend of two equal values might round.
  template <class Weight>
  static Tensor blend(const Tensor& value, const Tensor& next, const Weight& weight) {
    return where(value == next, value, (value * (1 - weight)) + (next * weight));
  }

  Tensor of_all(double share) const {
    const Size& count = lines_.shape(axis_);
    if (!count.is_constant()) {
      throw ShapeError(message(ops::heading("quantile"), "the number of cells, ", count,
                               ", depends on a Dim; sort them, and index the result"));
    }
    const auto ranked = [&](int64_t rank) {
      return primitives::narrow(lines_, axis_, rank, rank + 1);
    };
    const int64_t highest = count.offset() - 1;
    const double position = adjusted(share * static_cast<double>(highest), method_,
                                     [](double x) { return std::nearbyint(x); });
    const auto rank = static_cast<int64_t>(position);
    const double weight = position - static_cast<double>(rank);
    Tensor value = weight > 0 ? blend(ranked(rank), ranked(rank + 1), weight) : ranked(rank);
    return is_floating(value.dtype()) ? where(isnan(ranked(highest)), NAN, value) : value;
  }

  Tensor of_numbers(double share) const {
    const Tensor highest = maximum(sum(~isnan(lines_), axis_, true) - 1, 0);
    const Tensor position = adjusted(highest.astype(ops::position_dtype(lines_)) * share, method_,
                                     [](const Tensor& x) { return round(x); });
    const auto ranked = [&](const Tensor& rank) {
      return primitives::gather(lines_, minimum(rank.astype(DType::Int64), highest), axis_, false);
    };
    if (!interpolates()) return ranked(position);
    return blend(ranked(position), ranked(ceil(position)),
                 (position - floor(position)).astype(lines_.dtype()));
  }

  QuantileMethod method_;
  Tensor lines_;
  Shape kept_;
  int axis_ = 0;
};

std::vector<Tensor> quantiles(std::string_view name, Nan nan, const Tensor& x,
                              const std::vector<double>& shares, const Axes& axes, bool keepdims,
                              QuantileMethod method) {
  const ops::OperationScope scope(name);
  primitives::require_real(name, x);
  if (shares.empty()) throw ShapeError(ops::heading(name) + "q is empty; give one value or more");
  const ops::Reduction reduction(name, x, axes, keepdims);
  reduction.refuse_empty();
  const SortedLines lines(reduction, method);
  std::vector<Tensor> results;
  for (const double share : shares) {
    if (!(share >= 0 && share <= 1)) {
      throw std::invalid_argument(message(name, ": q is ", share, ", and must be from 0 to 1"));
    }
    const Tensor value = lines.quantile(share, nan);
    results.push_back(lines.interpolates() ? reduction.finish_float(value)
                                           : reduction.finish(value));
  }
  return results;
}

}  // namespace

Tensor quantile(const Tensor& x, double share, const Axes& axes, bool keepdims,
                QuantileMethod method) {
  return quantiles("quantile", Nan::Wins, x, {share}, axes, keepdims, method).front();
}

Tensor quantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes, bool keepdims,
                QuantileMethod method) {
  return stack(quantiles("quantile", Nan::Wins, x, shares, axes, keepdims, method));
}

Tensor median(const Tensor& x, const Axes& axes, bool keepdims) {
  return quantiles("median", Nan::Wins, x, {0.5}, axes, keepdims, QuantileMethod::Linear).front();
}

Tensor nanquantile(const Tensor& x, double share, const Axes& axes, bool keepdims,
                   QuantileMethod method) {
  return quantiles("nanquantile", Nan::IsLeftOut, x, {share}, axes, keepdims, method).front();
}

Tensor nanquantile(const Tensor& x, const std::vector<double>& shares, const Axes& axes,
                   bool keepdims, QuantileMethod method) {
  return stack(quantiles("nanquantile", Nan::IsLeftOut, x, shares, axes, keepdims, method));
}

Tensor nanmedian(const Tensor& x, const Axes& axes, bool keepdims) {
  return quantiles("nanmedian", Nan::IsLeftOut, x, {0.5}, axes, keepdims, QuantileMethod::Linear)
      .front();
}

}  // namespace quorem
