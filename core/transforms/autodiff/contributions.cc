#include "core/transforms/autodiff/contributions.h"

#include <algorithm>
#include <tuple>

#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"

namespace quorem::gradients {
namespace {

Cotangent added(const Cotangent& left, const Cotangent& right) {
  if (left.mask && right.mask && left.mask->node() == right.mask->node() && left.is_elementwise() &&
      right.is_elementwise()) {
    return {.value = left.value + right.value,
            .mask = left.mask,
            .has_structural_zeros = left.has_structural_zeros && right.has_structural_zeros};
  }
  return {.value = left.total() + right.total(),
          .has_structural_zeros = left.any_structural_zeros() && right.any_structural_zeros()};
}

/// Concatenates slices, with zeros between them. They lie along one axis, in order and disjoint.
Cotangent joined(const std::vector<Slice>& slices, const Shape& shape) {
  const int axis = slices.front().axis;
  const Tensor& first = slices.front().cotangent.value;
  if (slices.size() == 1) {
    SizePairs widths(shape.size());
    widths[axis] = {slices.front().start, shape[axis] - slices.front().stop()};
    return {.value = first.pad(widths), .has_structural_zeros = true};
  }
  std::vector<Tensor> parts;
  bool has_structural_zeros = false;
  int64_t end = 0;
  const auto skip_to = [&](const Size& start) {
    if (start == end) return;
    Shape gap = shape;
    gap[axis] = start - end;
    parts.push_back(zeros(gap, first.dtype(), first.device()));
    has_structural_zeros = true;
  };
  for (const Slice& slice : slices) {
    skip_to(slice.start);
    parts.push_back(slice.cotangent.value);
    has_structural_zeros = has_structural_zeros || slice.cotangent.has_structural_zeros;
    end = slice.stop();
  }
  skip_to(shape[axis]);
  return {.value = primitives::concat(parts, axis), .has_structural_zeros = has_structural_zeros};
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
