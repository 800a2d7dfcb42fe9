#include "core/nn/spatial/windows.h"

#include <algorithm>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "quorem/errors.h"

namespace quorem::nn {

std::string_view spatial_names(int rank) {
  return rank == 1 ? "length" : rank == 2 ? "height, width" : "depth, height, width";
}

void check_layout(std::string_view operation, const Tensor& input, int rank) {
  if (rank < 1 || rank > 3) {
    throw ShapeError(message(ops::heading(operation), "takes 1 to 3 spatial axes, not ", rank));
  }
  if (input.ndim() != rank + 1 && input.ndim() != rank + 2) {
    throw ShapeError(message(ops::heading(operation), "the input must be ([batch,] channels, ",
                             spatial_names(rank), "), not ", input.shape(), roles::note({input})));
  }
}

PerAxis for_each_axis(std::string_view operation, std::string_view option, const PerAxis& values,
                      int rank, int64_t least) {
  const auto is_within = [least](int64_t value) {
    return value >= least && value < (int64_t{1} << 31);
  };
  if ((values.size() != 1 && std::ssize(values) != rank) ||
      !std::ranges::all_of(values, is_within)) {
    throw ShapeError(message(ops::heading(operation), option, " is ",
                             Shape(values.begin(), values.end()), ", but must be one integer",
                             rank == 1   ? ""
                             : rank == 2 ? " or two"
                                         : " or three",
                             ", at least ", least, " and below 2**31"));
  }
  return values.size() == 1 ? PerAxis(rank, values.front()) : values;
}

Tensor windows_of(std::string_view operation, const Tensor& x, const std::vector<Slide>& slides,
                  const Scalar& padding) {
  const int first = x.ndim() - static_cast<int>(slides.size());
  SizePairs widths(first, {0, 0});
  for (const Slide& slide : slides) {
    const Size padded = slide.before + x.shape()[widths.size()] + slide.after;
    if (!graph::provably_at_most(1, slide.taps) ||
        !graph::provably_at_most(slide.reach(), padded)) {
      throw ShapeError(message(ops::heading(operation), "a window that spans ", slide.reach(),
                               " cells does not fit an axis of ", padded, " with its padding, in ",
                               x.shape(), roles::note({x})));
    }
    widths.emplace_back(slide.before, slide.after);
  }
  Tensor windows = x.pad(widths, padding);
  for (int axis = first; axis < x.ndim(); ++axis) {
    const Slide& slide = slides[axis - first];
    windows = primitives::move(
        windows,
        symbolic::Window{
            .axis = axis, .size = slide.taps, .step = slide.stride, .dilation = slide.dilation});
    ops::check_shape(operation, windows.shape(), {x.shape()});
  }
  return windows;
}

Tensor along(const Tensor& values, int trailing) {
  return values.reshape(ops::splice(Shape(trailing + 1, 1), 0, values.shape()));
}

}  // namespace quorem::nn
