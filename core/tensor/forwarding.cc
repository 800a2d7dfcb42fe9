#include "core/tensor/forwarding.h"

#include <utility>
#include <variant>

#include "core/ir/sizes.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"

namespace quorem::gradients {
namespace {

/// Along one axis, the elements `start + step*i` for each `i` below `count`.
struct Run {
  int64_t start;
  int64_t step;
  int64_t count;

  int64_t last() const { return start + (step * (count - 1)); }
  bool misses(const Run& other) const {
    return last() < other.start || other.last() < start ||
           (step == other.step && (start - other.start) % step != 0);
  }
  bool holds(const Run& other) const {
    return step == 1 && start <= other.start && other.last() <= last();
  }
};

enum class Overlap : uint8_t { None, Whole, Unknown };

/// How much of the given elements an assignment of `written` elements covers.
Overlap overlap_of(const graph::Update& update, const Shape& written,
                   const std::vector<Size>& starts, const std::vector<int64_t>& steps,
                   const Shape& counts) {
  Overlap overlap = Overlap::Whole;
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    if (starts[axis].is_constant() && counts[axis].is_constant() &&
        update.starts[axis].is_constant() && written[axis].is_constant()) {
      const Run store{update.starts[axis].offset(), update.steps[axis], written[axis].offset()};
      const Run load{starts[axis].offset(), steps[axis], counts[axis].offset()};
      if (store.misses(load)) return Overlap::None;
      if (!store.holds(load)) overlap = Overlap::Unknown;
    } else if (starts[axis] != update.starts[axis] || counts[axis] != written[axis] ||
               steps[axis] != 1 || update.steps[axis] != 1) {
      overlap = Overlap::Unknown;
    }
  }
  return overlap;
}

}  // namespace

Elements origin_of_elements(const Tensor& x, std::vector<Size> starts,
                            const std::vector<int64_t>& steps, const Shape& counts) {
  const auto lock = graph::lock_graphs();
  const graph::NodePointer* node = &x.node();
  while (!(*node)->is_realized()) {
    const auto* update = std::get_if<graph::Update>(&(*node)->primitive());
    if (update == nullptr) break;
    const std::vector<graph::NodePointer>& operands = (*node)->operands();
    const Overlap overlap = overlap_of(*update, operands[1]->shape(), starts, steps, counts);
    if (overlap == Overlap::Unknown) break;
    node = &operands[overlap == Overlap::Whole ? 1 : 0];
    if (overlap == Overlap::None) continue;
    for (size_t axis = 0; axis < starts.size(); ++axis) {
      starts[axis] = starts[axis] - update->starts[axis];
    }
  }
  return {Tensor(*node), std::move(starts)};
}

std::optional<Tensor> forwarded_slice(const Tensor& x, const symbolic::Shrink& slice) {
  if (!is_recorded(x)) return std::nullopt;
  std::vector<Size> starts;
  Shape counts;
  for (const auto& [start, stop] : slice.ranges) {
    starts.push_back(start);
    counts.push_back(stop - start);
  }
  if (graph::is_empty(counts)) return std::nullopt;
  const Elements origin =
      origin_of_elements(x, std::move(starts), std::vector<int64_t>(counts.size(), 1), counts);
  if (origin.tensor.node() == x.node()) return std::nullopt;
  SizePairs ranges;
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    ranges.emplace_back(origin.starts[axis], origin.starts[axis] + counts[axis]);
  }
  return primitives::move(origin.tensor, symbolic::Shrink{std::move(ranges)});
}

}  // namespace quorem::gradients
