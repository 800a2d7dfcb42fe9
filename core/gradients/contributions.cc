#include "core/gradients/contributions.h"

#include <algorithm>
#include <tuple>

#include "core/ops/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"

namespace quorem::gradients {
namespace {

Cotangent added(const Cotangent& left, const Cotangent& right) {
  if (left.mask && right.mask && left.mask->node() == right.mask->node() && left.is_cellwise() &&
      right.is_cellwise()) {
    return {.value = left.value + right.value,
            .mask = left.mask,
            .has_gaps = left.has_gaps && right.has_gaps};
  }
  return {.value = left.total() + right.total(), .has_gaps = left.any_gaps() && right.any_gaps()};
}

/// The slices are along one axis, in order, and apart.
Cotangent joined(const std::vector<Slice>& slices, const Shape& shape) {
  const int axis = slices.front().axis;
  const Tensor& first = slices.front().cotangent.value;
  if (slices.size() == 1) {
    SizePairs widths(shape.size());
    widths[axis] = {slices.front().start, shape[axis] - slices.front().stop()};
    return {.value = first.pad(widths), .has_gaps = true};
  }
  std::vector<Tensor> parts;
  bool has_gaps = false;
  int64_t end = 0;
  const auto skip_to = [&](const Size& start) {
    if (start == end) return;
    Shape gap = shape;
    gap[axis] = start - end;
    parts.push_back(zeros(gap, first.dtype(), first.device()));
    has_gaps = true;
  };
  for (const Slice& slice : slices) {
    skip_to(slice.start);
    parts.push_back(slice.cotangent.value);
    has_gaps = has_gaps || slice.cotangent.has_gaps;
    end = slice.stop();
  }
  skip_to(shape[axis]);
  return {.value = primitives::concat(parts, axis), .has_gaps = has_gaps};
}

}  // namespace

void Contributions::add(const Cotangent& cotangent) {
  whole_ = whole_ ? added(*whole_, cotangent) : cotangent;
}

std::span<const Slice> Contributions::only_slices() const {
  return whole_ ? std::span<const Slice>() : slices_;
}

Cotangent Contributions::sum(const Shape& shape) && {
  const auto place = [](const Slice& x) { return std::tuple(x.axis, x.start, x.stop()); };
  std::ranges::stable_sort(slices_, {}, place);
  std::vector<std::vector<Slice>> layers;
  for (auto next = slices_.begin(); next != slices_.end();) {
    Slice slice = *next;
    for (++next; next != slices_.end() && place(*next) == place(slice); ++next) {
      slice.cotangent = added(slice.cotangent, next->cotangent);
    }
    const auto layer = std::ranges::find_if(layers, [&](const std::vector<Slice>& laid) {
      return laid.back().axis == slice.axis && laid.back().stop() <= slice.start;
    });
    (layer != layers.end() ? *layer : layers.emplace_back()).push_back(std::move(slice));
  }
  for (const std::vector<Slice>& layer : layers) add(joined(layer, shape));
  return std::move(whole_).value();
}

}  // namespace quorem::gradients
