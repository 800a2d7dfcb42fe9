#include <numeric>
#include <utility>
#include <variant>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/indexing/indices.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"

namespace quorem {
namespace {

using graph::is_empty;

/// The indices in a line along `axis`, and repeated along the other axes of `x`.
Tensor spread(const Tensor& indices, const Tensor& x, int axis) {
  const Size count = symbolic::element_count(indices.shape());
  const Tensor line = primitives::reshape(indices, ops::splice(Shape(x.ndim(), 1), axis, {count}));
  return primitives::broadcast(line, ops::splice(x.shape(), axis, {count}));
}

/// Whether indices are elements of an argsort along an axis of at most `size`, as a top-k's are.
/// A needless check can double a jitted function's work: one that updates its arguments first
/// computes all the indices that it checks.
bool are_ranks(const Tensor& indices, const Size& size) {
  const auto lock = graph::lock_graphs();
  const graph::Node* node = indices.node().get();
  for (; !node->is_realized(); node = node->operands().front().get()) {
    const graph::Primitive& primitive = node->primitive();
    if (const auto* argsort = std::get_if<graph::Argsort>(&primitive)) {
      return graph::provably_at_most(node->shape()[argsort->axis], size);
    }
    const bool moves =
        std::holds_alternative<graph::Move>(primitive) && node->operands().size() == 1;
    if (!moves && !std::holds_alternative<graph::Gather>(primitive)) break;
  }
  return false;
}

/// Advanced indexing: merges the indexed axes into one, and gathers or scatters along it.
class MergedAxes {
 public:
  MergedAxes(std::string_view name, const Tensor& x, std::vector<ops::AxisIndices> picks,
             int position, bool checks_now)
      : destinations_(picks.size()) {
    Shape index_shape;
    for (ops::AxisIndices& pick : picks) {
      pick.indices = ops::as_indices(name, x, pick.indices);
      axes_.push_back(pick.axis);
      index_shape = ops::broadcast_shapes(name, index_shape, pick.indices.shape());
    }
    for (auto& [axis, indices, checked] : picks) {
      checked = checked && !are_ranks(indices, x.shape(axis));
      if (checked && checks_now && !is_empty(index_shape)) {
        checked = !ops::check_now(name, indices, axis, x.shape(axis));
      }
    }
    std::iota(destinations_.begin(), destinations_.end(), position);
    const Tensor grouped = moveaxis(x, axes_, destinations_);
    grouped_shape_ = grouped.shape();
    if (picks.size() == 1) {
      merged_ = {grouped, picks[0].indices, picks[0].checked};
      return;
    }

    // Taking from 0, 1, ... checks each index against its own axis, and resolves negative ones.
    Tensor address = zeros(index_shape, DType::Int64, x.device());
    Size elements = 1;
    for (const auto& [axis, indices, checked] : picks) {
      const Tensor positions = Tensor::arange(x.shape(axis), x.device());
      address = address * Scalar(x.shape(axis)) +
                ops::take_along(positions, primitives::broadcast(indices, index_shape), 0, checked);
      elements = elements * x.shape(axis);
    }
    Shape shape = grouped_shape_;
    shape.erase(shape.begin() + position + 1, shape.begin() + position + std::ssize(picks));
    shape[position] = elements;
    merged_ = {primitives::reshape(grouped, shape), address, false};
  }

  Tensor take() const {
    return ops::take_along(merged_->source, merged_->indices, destinations_[0], merged_->checked);
  }

  Tensor put(const Tensor& values) const {
    const auto& [source, indices, checked] = *merged_;
    const int axis = destinations_[0];
    const Shape taken = ops::splice(source.shape(), axis, indices.shape());
    ops::check_shape("assignment", taken, {source.shape(), indices.shape()});
    const Tensor everywhere =
        spread(checked ? ops::kept_in_sight(indices, source, axis) : indices, source, axis);
    const Tensor written = primitives::scatter(
        source, everywhere,
        primitives::reshape(ops::as_assigned(values, taken), everywhere.shape()),
        {.axis = axis, .checked = checked});
    return moveaxis(primitives::reshape(written, grouped_shape_), destinations_, axes_);
  }

 private:
  struct Merged {
    Tensor source;
    Tensor indices;
    bool checked;
  };

  std::vector<int> axes_;
  std::vector<int> destinations_;
  Shape grouped_shape_;
  std::optional<Merged> merged_;
};

}  // namespace

Tensor ops::take_along(const Tensor& x, const Tensor& indices, int axis, bool checked) {
  const Shape result = splice(x.shape(), axis, indices.shape());
  check_shape("take", result, {x.shape(), indices.shape()});
  const Tensor everywhere = spread(checked ? kept_in_sight(indices, x, axis) : indices, x, axis);
  return primitives::reshape(primitives::gather(x, everywhere, axis, checked), result);
}

// An empty result may never be computed, so its indices are checked now if they can be.
Tensor ops::take_elements(const Tensor& x, std::vector<AxisIndices> picks, int position) {
  return MergedAxes("indexing", x, std::move(picks), position, is_empty(x.shape())).take();
}

// Indices are checked now if they can be. A failure at the read would leave `x` with no value, and
// the chance of one would forbid updating its buffer in place.
Tensor ops::put_elements(const Tensor& x, std::vector<AxisIndices> picks, int position,
                         const Tensor& values) {
  return MergedAxes("assignment", x, std::move(picks), position, true).put(values);
}

Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis) {
  if (!axis) return take(ravel(x), indices, 0);
  const int along = ops::resolve_axis("take", *axis, x.shape());
  return MergedAxes("take", x, {{along, indices}}, along, is_empty(x.shape())).take();
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  constexpr std::string_view kName = "take_along_axis";
  axis = ops::resolve_axis(kName, axis, x.shape());
  if (indices.ndim() != x.ndim()) {
    throw ShapeError(message(ops::heading(kName), "shapes ", x.shape(), " and ", indices.shape(),
                             " need the same number of axes; use expand_dims, or take"));
  }
  const Shape common = ops::broadcast_shapes(
      message(kName, " of ", x.shape(), " by ", indices.shape()), ops::splice(x.shape(), axis, {1}),
      ops::splice(indices.shape(), axis, {1}));
  return primitives::gather(
      ops::checked_broadcast(kName, x, ops::splice(common, axis, {x.shape(axis)})),
      ops::checked_broadcast(kName, ops::kept_in_sight(ops::as_indices(kName, x, indices), x, axis),
                             ops::splice(common, axis, {indices.shape(axis)})),
      axis);
}

Tensor repeat(const Tensor& x, const Tensor& repeats, std::optional<int> axis) {
  if (!axis) return repeat(ravel(x), repeats, 0);
  const int along = ops::resolve_axis("repeat", *axis, x.shape());
  if (!is_integer(repeats.dtype())) {
    throw DTypeError(
        message(ops::heading("repeat"), "counts must be integers, not ", repeats.dtype()));
  }
  ops::require_value("repeat", repeats, "give one integer");
  const Tensor counts = ops::as_indices("repeat", x, repeats.unnamed());
  if (counts.ndim() > 1 || (counts.size() != 1 && counts.shape(0) != x.shape(along))) {
    throw ShapeError(message(ops::heading("repeat"), "counts of shape ", counts.shape(),
                             " do not fit axis ", along, " of shape ", x.shape(),
                             "; give one, or one for each cell"));
  }
  int64_t total = 0;
  for (const int64_t count : counts.tolist<int64_t>()) {
    if (count < 0)
      throw ShapeError(message(ops::heading("repeat"), "the count ", count, " is negative"));
    if (__builtin_add_overflow(total, count, &total)) {
      throw ShapeError(ops::heading("repeat") + "the sum of the counts overflows int64");
    }
  }
  if (counts.size() == 1) return repeat(x, Size(total), along);
  ops::check_shape("repeat", ops::splice(x.shape(), along, {total}), {x.shape()});

  // The source of each result element is the number of runs that end at or before it: a prefix sum
  // over a histogram of the runs' ends.
  const DType tally = std::in_range<int32_t>(counts.size()) ? DType::Int32 : DType::Int64;
  const Tensor endings =
      primitives::scatter(zeros({Size(total) + 1}, tally, x.device()),
                          primitives::scan(codegen::Operation::Add, counts, 0),
                          ones_like(counts, tally), {.checked = false, .adds = true});
  const Tensor sources =
      primitives::scan(codegen::Operation::Add, primitives::narrow(endings, 0, 0, total), 0);
  return ops::take_along(x, sources.astype(DType::Int64), along, false);
}

}  // namespace quorem
