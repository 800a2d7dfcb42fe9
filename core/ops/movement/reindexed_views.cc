// Views that no other movements can express, and so are written as a Reindex.

#include <algorithm>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "quorem/creation.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"
#include "quorem/manipulation.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

using graph::provably_at_most;
using symbolic::Index;

std::vector<Index> coordinates_of(const Shape& shape) {
  std::vector<Index> coordinates;
  for (const Size& size : shape) {
    coordinates.push_back(Index::variable(message("i", coordinates.size()), 0, size - 1));
  }
  return coordinates;
}

Tensor read_at(const Tensor& x, std::vector<Index> coordinates, std::vector<Index> element) {
  // Every element is valid, so there is no padding to give.
  return primitives::reindex(
      x, {std::move(coordinates), symbolic::simplify(symbolic::Position{std::move(element), {}})},
      x);
}

/// The element of an axis that `position` shows, which lies beyond it by at most `reach` elements.
Index folded(const Index& position, const Size& size, const Size& reach, PadMode mode) {
  if (size == 1) return 0;
  if (mode == PadMode::Edge) return symbolic::minimum(symbolic::maximum(position, 0), size - 1);
  if (mode == PadMode::Wrap) return symbolic::remainder(position, size);
  // Reflect mirrors about the first element, and Symmetric about the boundary before it.
  const int shift = mode == PadMode::Symmetric ? 1 : 0;
  const Size period = 2 * (size - 1 + shift);
  const Index phase = provably_at_most(reach, size - 1 + shift)
                          ? symbolic::maximum(position, -shift - position)
                          : symbolic::remainder(position, symbolic::maximum(period, 1));
  return symbolic::minimum(phase, period - shift - phase);
}

}  // namespace

Tensor pad(const Tensor& x, const SizePairs& widths, PadMode mode) {
  Tensor framed = x.pad(widths);
  if (framed.shape() == x.shape()) return x;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (framed.shape(axis) != x.shape(axis) && !provably_at_most(1, x.shape(axis))) {
      throw ShapeError(message(ops::heading("pad"), "axis ", axis, " of shape ", x.shape(),
                               x.shape(axis) == 0 ? " is" : " may be",
                               " empty, and then has no cells to repeat; pad it with a constant"));
    }
  }
  if (graph::is_empty(x.shape())) return framed;

  const std::vector<Index> coordinates = coordinates_of(framed.shape());
  std::vector<Index> element = coordinates;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (framed.shape(axis) == x.shape(axis)) continue;
    const auto& [before, after] = widths[axis];
    element[axis] =
        folded(element[axis] - before, x.shape(axis), symbolic::maximum(before, after), mode);
  }
  return Tensor(read_at(x, coordinates, element).node(), framed.roles());
}

Tensor diagonal(const Tensor& x, int64_t offset, int axis1, int axis2) {
  const std::vector<int> axes = ops::resolve_axes("diagonal", {axis1, axis2}, x.shape());
  const Tensor matrices = moveaxis(x, axes, {-2, -1});
  // No axis is longer, and the arithmetic below cannot overflow.
  constexpr int64_t kFar = int64_t{1} << 60;
  const int64_t row = -std::clamp<int64_t>(offset, -kFar, 0);
  const int64_t column = std::clamp<int64_t>(offset, 0, kFar);
  Shape shape(matrices.shape().begin(), matrices.shape().end() - 2);
  shape.push_back(symbolic::simplify(symbolic::maximum(
      symbolic::minimum(matrices.shape(-2) - row, matrices.shape(-1) - column), 0)));
  if (graph::is_empty(shape)) return zeros(shape, x.dtype(), x.device());

  const std::vector<Index> coordinates = coordinates_of(shape);
  std::vector<Index> element = coordinates;
  element.back() = coordinates.back() + row;
  element.push_back(coordinates.back() + column);
  Tensor view = read_at(matrices, coordinates, element);
  if (x.roles() == nullptr) return view;
  std::vector<roles::Axis> kept = roles::axes_of(matrices);
  kept.pop_back();
  kept.back() = roles::unknown_axis(shape.back());
  return roles::with_roles(view, std::move(kept));
}

}  // namespace quorem
