#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/scatter.h"
#include "core/ops/positions.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/reads.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/sorting.h"
#include "quorem/statistics.h"

namespace quorem {
namespace {

Tensor bin_totals(const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights,
                  bool density) {
  if (weights && !graph::provably_equal(weights->shape(), x.shape())) {
    throw ShapeError(message(ops::heading("histogram"), "the weights have shape ", weights->shape(),
                             ", but need one for each element of ", x.shape()));
  }
  const Tensor values = ravel(x.unnamed());
  const Size& count = edges.shape(0);
  // The first and the last of the slots take what lies outside the edges. They are stored, since a
  // search that is inlined into the scatter is not vectorised.
  const Tensor slots =
      where(values == edges[-1], Scalar(count - 1), searchsorted(edges, values, Side::Right))
          .contiguous();
  const Tensor terms = weights ? ravel(weights->unnamed()) : ones_like(slots);
  const bool is_whole = is_integer(terms.dtype()) || terms.dtype() == DType::Bool;
  const DType wide = is_whole ? DType::Int64 : ops::accumulator(terms.dtype());
  ops::common_device("histogram", std::vector{x, terms});
  const Tensor totals = primitives::narrow(
      ops::scatter_sum(zeros({count + 1}, wide, x.device()), slots, terms.astype(wide), 0, false),
      0, 1, count);
  if (!density) return is_whole ? totals : totals.astype(terms.dtype());
  const Tensor widths = diff(edges.astype(ops::accumulator(ops::floating(edges.dtype()))));
  return (totals / widths / sum(totals))
      .astype(ops::floating(ops::promote("histogram", x.dtype(), terms.dtype())));
}

/// The least and the greatest finite element, or 0 and 1 if there is none.
std::pair<Tensor, Tensor> finite_range(const Tensor& values) {
  const Tensor padded = values.pad({{0, 1}}, NAN);
  const Tensor least = min(where(isfinite(padded), padded, HUGE_VAL));
  const Tensor greatest = max(where(isfinite(padded), padded, -HUGE_VAL));
  return {where(least > greatest, 0, least), where(least > greatest, 1, greatest)};
}

}  // namespace

Histogram histogram(const Tensor& x, const Tensor& edges, const std::optional<Tensor>& weights,
                    bool density) {
  const ops::OperationScope scope("histogram");
  if (edges.ndim() != 1 || !graph::provably_at_most(2, edges.shape(0))) {
    throw ShapeError(message(ops::heading("histogram"), "the edges have shape ", edges.shape(),
                             ", but must be a vector of two or more"));
  }
  const Tensor line = edges.unnamed();
  const Tensor rises = all(line[{Slice{.stop = -1}}] <= line[{Slice{.start = 1}}]);
  if (reads::has_value(rises) && !rises.item<bool>()) {
    throw std::invalid_argument("histogram: the edges must rise");
  }
  return {bin_totals(x, line, weights, density), edges};
}

Histogram histogram(const Tensor& x, int64_t bins,
                    const std::optional<std::pair<double, double>>& range,
                    const std::optional<Tensor>& weights, bool density) {
  const ops::OperationScope scope("histogram");
  if (bins < 1) throw std::invalid_argument(message("histogram: cannot make ", bins, " bins"));
  if (range && !(std::isfinite(range->second - range->first) && range->first <= range->second)) {
    throw std::invalid_argument(message("histogram: the range is from ", range->first, " to ",
                                        range->second, ", but must be finite and rise"));
  }
  // The edges are rounded as NumPy's are, since that decides the bin of an element on an edge.
  const bool is_float = is_floating(x.dtype());
  const DType compared = is_float ? ops::accumulator(x.dtype()) : ops::position_dtype(x);
  const DType spaced = range ? ops::position_dtype(x) : compared;
  const auto [least, greatest] = range ? std::pair(full({}, range->first, spaced, x.device()),
                                                   full({}, range->second, spaced, x.device()))
                                       : finite_range(ravel(x.unnamed()).astype(spaced));
  const Tensor first = where(least == greatest, least - 0.5, least);
  const Tensor last = where(least == greatest, greatest + 0.5, greatest);
  const Tensor numbers = Tensor::arange(Size(bins) + 1, x.device());
  // A buffer keeps the product and the sum from being fused, and so rounded once.
  const Tensor offsets = (numbers.astype(spaced) * ((last - first) / bins)).contiguous();
  const Tensor share = numbers.astype(spaced) / bins;
  const Tensor inner =
      where(isfinite(last - first), first + offsets, first * (1 - share) + last * share);
  const Tensor edges = where(numbers == bins, last, inner).astype(compared);
  return {bin_totals(x, edges, weights, density), edges.astype(ops::floating(x.dtype()))};
}

}  // namespace quorem
