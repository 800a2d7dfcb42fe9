#include "quorem/manipulation.h"

#include <algorithm>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/propagation.h"
#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"

namespace quorem {
namespace {

enum class Copies : uint8_t { OfTheAxis, OfEachElement };

Tensor repeat_along(std::string_view name, const Tensor& x, int axis, const Size& count,
                    Copies copies) {
  if (count == 1) return x;
  const Size& size = x.shape(axis);
  const auto split = [&](const Size& times) {
    return ops::splice(x.shape(), axis,
                       copies == Copies::OfTheAxis ? Shape{times, size} : Shape{size, times});
  };
  ops::check_shape(name, split(count), {x.shape()});
  const Tensor single = expand_dims(x, copies == Copies::OfTheAxis ? axis : axis + 1);
  return primitives::reshape(primitives::broadcast(single, split(count)),
                             ops::splice(x.shape(), axis, {count * size}));
}

Tensor roll_along(const Tensor& x, int axis, int64_t shift) {
  const Size& size = x.shape(axis);
  if (size == 0 || shift == 0) return x;
  const Size period = graph::provably_at_most(1, size) ? size : symbolic::maximum(size, 1);
  Size start = symbolic::simplify(symbolic::remainder(-Size(shift), period));
  if (!size.is_constant()) {
    // A remainder by a Dim is slow, and its bounds are hard to see.
    const Size near = shift > 0 ? size - shift : Size(-shift);
    const bool is_near = graph::provably_at_most(0, near) && graph::provably_at_most(near, size);
    start = is_near ? near : symbolic::minimum(symbolic::maximum(start, 0), size);
  }
  if (start == 0) return x;
  const Tensor rolled = primitives::narrow(repeat_along("roll", x, axis, 2, Copies::OfTheAxis),
                                           axis, start, start + size);
  return x.roles() ? roles::follow_roll(rolled, x, axis, start) : rolled;
}

void require_some(std::string_view name, const std::vector<Tensor>& tensors) {
  if (tensors.empty()) throw ShapeError(message(ops::heading(name), "needs at least one tensor"));
}

/// The shapes agree off `axis`.
Tensor join(std::string_view name, std::vector<Tensor> tensors, int axis) {
  ops::common_device(name, tensors);
  DType dtype = tensors.front().dtype();
  Shape shape = ops::splice(tensors.front().shape(), axis, {0});
  for (const Tensor& tensor : tensors) {
    dtype = ops::promote(name, dtype, tensor.dtype());
    shape[axis] = shape[axis] + tensor.shape(axis);
    ops::check_shape(name, shape, {tensors.front().shape(), tensor.shape()});
  }
  for (Tensor& tensor : tensors) tensor = tensor.astype(dtype);
  return primitives::concat(tensors, axis);
}

/// With leading axes of size 1 added to each, until it has `count` axes.
std::vector<Tensor> with_at_least(int count, std::vector<Tensor> tensors) {
  for (Tensor& tensor : tensors) {
    while (tensor.ndim() < count) tensor = expand_dims(tensor);
  }
  return tensors;
}

/// Parts between positions that go backwards would overlap. Such a list is usually one of sizes.
void require_rising(const std::vector<Size>& positions, const Size& size) {
  const auto from_start = [&size](const Size& position) {
    return graph::provably_at_most(position, -1) ? position + size : position;
  };
  const auto clamped = [&size](const Size& position) {
    return symbolic::minimum(symbolic::maximum(position, 0), size);
  };
  for (size_t k = 1; k < positions.size(); ++k) {
    const Size start = from_start(positions[k - 1]);
    const Size stop = from_start(positions[k]);
    if (graph::provably_at_most(start, stop)) continue;
    const bool is_certain = graph::provably_at_most(stop + 1, start);
    if (!is_certain && graph::provably_at_most(clamped(start), clamped(stop))) continue;
    throw ShapeError(message(ops::heading("split"), "position ", positions[k],
                             is_certain ? " comes" : " may come", " before ", positions[k - 1],
                             " on an axis of size ", size,
                             "; give the positions of the cuts in order, not the parts' sizes"));
  }
}

void require_sections(std::string_view name, int64_t sections) {
  if (sections < 1)
    throw ShapeError(message(ops::heading(name), "needs 1 section or more, not ", sections));
}

}  // namespace

Shape broadcast_shapes(const std::vector<Shape>& shapes) {
  Shape result;
  for (const Shape& shape : shapes)
    result = ops::broadcast_shapes("broadcast_shapes", result, shape);
  return result;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return ops::checked_broadcast("broadcast_to", x, shape);
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    shape = ops::broadcast_shapes("broadcast_arrays", shape, tensor.shape());
  }
  std::vector<Tensor> results = tensors;
  for (Tensor& result : results) result = primitives::broadcast(result, shape);
  return results;
}

Tensor expand_dims(const Tensor& x, int axis) {
  Shape shape = x.shape();
  axis = ops::resolve_axis("expand_dims", axis, shape, 1);
  shape.insert(shape.begin() + axis, 1);
  ops::check_shape("expand_dims", shape);
  return primitives::insert_units(x, axis, shape);
}

Tensor expand_dims(const Tensor& x, const std::vector<int>& axes) {
  std::vector<int> added;
  added.reserve(axes.size());
  for (const int axis : axes) {
    added.push_back(
        ops::resolve_axis("expand_dims", axis, x.shape(), static_cast<int>(axes.size())));
  }
  std::ranges::sort(added);
  if (std::ranges::adjacent_find(added) != added.end()) {
    throw ShapeError(
        message(ops::heading("expand_dims"), "the axes ", axes, " name one twice; name each once"));
  }
  Tensor result = x;
  for (const int axis : added) result = expand_dims(result, axis);
  return result;
}

Tensor atleast_1d(const Tensor& x) { return with_at_least(1, {x}).front(); }
Tensor atleast_2d(const Tensor& x) { return with_at_least(2, {x}).front(); }
Tensor atleast_3d(const Tensor& x) { return x.ndim() < 3 ? expand_dims(atleast_2d(x), -1) : x; }

Tensor flatten(const Tensor& x, int first, int last) {
  if (x.ndim() == 0) return flatten(expand_dims(x), first, last);
  first = ops::resolve_axis("flatten", first, x.shape());
  last = ops::resolve_axis("flatten", last, x.shape());
  if (first > last) {
    throw ShapeError(message(ops::heading("flatten"), "axis ", first, " of shape ", x.shape(),
                             " comes after axis ", last, "; give the earlier one first"));
  }
  Shape shape = x.shape();
  shape[first] = symbolic::element_count(std::span(shape).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return primitives::reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const std::vector<int> chosen = ops::resolve_axes("squeeze", axes, x.shape());
  Shape shape;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const bool is_chosen = std::ranges::count(chosen, axis) != 0;
    if (is_chosen && x.shape(axis) == 1) continue;
    if (is_chosen && axes.list()) {
      throw ShapeError(message(ops::heading("squeeze"), "axis ", axis, " of shape ", x.shape(),
                               " does not have size 1; index it or reduce it instead",
                               roles::note({x})));
    }
    if (is_chosen && !graph::provably_at_most(2, x.shape(axis)) && x.shape(axis) != 0) {
      throw ShapeError(message(ops::heading("squeeze"), "whether axis ", axis, " of shape ",
                               x.shape(), " has size 1 depends on a Dim; name the axes to drop"));
    }
    shape.push_back(x.shape(axis));
  }
  if (x.roles()) return roles::follow_removal(primitives::reshape(x, shape), x, chosen);
  return primitives::reshape(x, shape);
}

Tensor moveaxis(const Tensor& x, const std::vector<int>& source,
                const std::vector<int>& destination) {
  if (source.size() != destination.size()) {
    throw ShapeError(message(ops::heading("moveaxis"), "the axes ", source,
                             " need as many destinations, not ", destination));
  }
  const std::vector<int> from = ops::resolve_axes("moveaxis", source, x.shape());
  const std::vector<int> to = ops::resolve_axes("moveaxis", destination, x.shape());
  std::vector<int> axes(x.ndim(), -1);
  for (size_t k = 0; k < from.size(); ++k) axes[to[k]] = from[k];
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(axes, -1) = axis;
  }
  return x.permute(axes);
}

Tensor matrix_transpose(const Tensor& x) {
  if (x.ndim() < 2) {
    throw ShapeError(message(ops::heading("matrix_transpose"),
                             "needs two axes or more, but the shape is ", x.shape()));
  }
  return x.transpose(-2, -1);
}

Tensor sliding_window_view(const Tensor& x, const Shape& window, const Axes& axes) {
  const ops::OperationScope scope("sliding_window_view");
  constexpr std::string_view kName = "sliding_window_view";
  const std::vector<int> given = axes.list().value_or(ops::resolve_axes(kName, {}, x.shape()));
  if (given.size() != window.size()) {
    throw ShapeError(message(ops::heading(kName), "got the window ", window, " for the axes ",
                             given, " of shape ", x.shape(), "; give one size for each axis"));
  }
  Tensor result = x;
  for (size_t k = 0; k < given.size(); ++k) {
    const int axis = ops::resolve_axis(kName, given[k], x.shape());
    const Size size = result.shape(axis);
    if (!graph::provably_at_most(1, window[k]) || !graph::provably_at_most(window[k], size)) {
      throw ShapeError(message(ops::heading(kName), "a window of ", window[k],
                               " does not fit axis ", axis, " of shape ", result.shape(),
                               "; give a size from 1 to ", size));
    }
    ops::check_shape(kName, ops::splice(result.shape(), axis, {size - window[k] + 1, window[k]}));
    result = primitives::move(result, symbolic::Window{.axis = axis, .size = window[k]});
  }
  return result;
}

Tensor concat(const std::vector<Tensor>& tensors, int axis) {
  require_some("concat", tensors);
  const Shape& first = tensors.front().shape();
  axis = ops::resolve_axis("concat", axis, first);
  for (const Tensor& tensor : tensors) {
    if (tensor.shape().size() != first.size() ||
        !graph::provably_equal(ops::splice(tensor.shape(), axis, {first[axis]}), first)) {
      throw ShapeError(message(ops::heading("concat"), "shapes ", first, " and ", tensor.shape(),
                               " must be equal but for axis ", axis,
                               roles::note({tensors.front(), tensor})));
    }
  }
  return join("concat", tensors, axis);
}

Tensor stack(const std::vector<Tensor>& tensors, int axis) {
  const ops::OperationScope scope("stack");
  require_some("stack", tensors);
  const Shape& first = tensors.front().shape();
  axis = ops::resolve_axis("stack", axis, first, 1);
  std::vector<Tensor> parts;
  for (const Tensor& tensor : tensors) {
    if (!graph::provably_equal(tensor.shape(), first)) {
      throw ShapeError(message(ops::heading("stack"), "shapes ", first, " and ", tensor.shape(),
                               " must be equal; pad them, or use concat",
                               roles::note({tensors.front(), tensor})));
    }
    parts.push_back(expand_dims(tensor, axis));
  }
  return join("stack", std::move(parts), axis);
}

Tensor hstack(const std::vector<Tensor>& tensors) {
  const ops::OperationScope scope("hstack");
  require_some("hstack", tensors);
  return concat(with_at_least(1, tensors), tensors.front().ndim() > 1 ? 1 : 0);
}

Tensor vstack(const std::vector<Tensor>& tensors) {
  const ops::OperationScope scope("vstack");
  require_some("vstack", tensors);
  return concat(with_at_least(2, tensors));
}

std::vector<Tensor> split(const Tensor& x, int64_t sections, int axis) {
  axis = ops::resolve_axis("split", axis, x.shape());
  require_sections("split", sections);
  const Size length = symbolic::simplify(symbolic::floor_divide(x.shape(axis), sections));
  if (!graph::provably_equal(length * sections, x.shape(axis))) {
    throw ShapeError(message(ops::heading("split"), "axis ", axis, " of shape ", x.shape(),
                             " does not divide into ", sections,
                             " equal parts; use array_split, or give positions"));
  }
  return array_split(x, sections, axis);
}

std::vector<Tensor> split(const Tensor& x, const std::vector<Size>& positions, int axis) {
  axis = ops::resolve_axis("split", axis, x.shape());
  require_rising(positions, x.shape(axis));
  std::vector<Subscript> subscripts(axis + 1, Slice{});
  auto& slice = std::get<Slice>(subscripts.back());
  std::vector<Tensor> parts;
  for (size_t k = 0; k <= positions.size(); ++k) {
    slice = {slice.stop, k < positions.size() ? std::optional(positions[k]) : std::nullopt};
    parts.push_back(x[subscripts]);
  }
  return parts;
}

std::vector<Tensor> array_split(const Tensor& x, int64_t sections, int axis) {
  axis = ops::resolve_axis("array_split", axis, x.shape());
  require_sections("array_split", sections);
  const Size length = symbolic::simplify(symbolic::floor_divide(x.shape(axis), sections));
  const Size longer = symbolic::simplify(x.shape(axis) - length * sections);
  const auto start = [&](int64_t k) { return length * k + symbolic::minimum(k, longer); };
  std::vector<Tensor> parts;
  parts.reserve(sections);
  for (int64_t k = 0; k < sections; ++k) {
    parts.push_back(
        primitives::narrow(x, axis, start(k), k + 1 < sections ? start(k + 1) : x.shape(axis)));
  }
  return parts;
}

std::vector<Tensor> unstack(const Tensor& x, int axis) {
  axis = ops::resolve_axis("unstack", axis, x.shape());
  if (!x.shape(axis).is_constant()) {
    throw ShapeError(message(ops::heading("unstack"), "axis ", axis, " of shape ", x.shape(),
                             " depends on a Dim, so the number of results is not known"));
  }
  std::vector<Tensor> parts;
  parts.reserve(x.shape(axis).offset());
  for (int64_t k = 0; k < x.shape(axis).offset(); ++k) {
    parts.push_back(squeeze(primitives::narrow(x, axis, k, k + 1), axis));
  }
  return parts;
}

Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts, const Axes& axes) {
  const ops::OperationScope scope("roll");
  const std::vector<int> given = axes.list().value_or(std::vector{0});
  if (shifts.size() != 1 && shifts.size() != given.size()) {
    throw ShapeError(message(ops::heading("roll"), "got ", shifts.size(), " shifts for ",
                             given.size(), " axes; give one for each, or one for all"));
  }
  Tensor result = axes.list() ? x : ravel(x);
  for (size_t k = 0; k < given.size(); ++k) {
    result = roll_along(result, ops::resolve_axis("roll", given[k], result.shape()),
                        shifts[shifts.size() == 1 ? 0 : k]);
  }
  return primitives::reshape(result, x.shape());
}

Tensor tile(const Tensor& x, const Shape& repetitions) {
  ops::check_shape("tile", repetitions);
  const auto count = static_cast<int>(repetitions.size());
  Tensor result = with_at_least(count, {x}).front();
  for (int k = 0; k < count; ++k) {
    result =
        repeat_along("tile", result, result.ndim() - count + k, repetitions[k], Copies::OfTheAxis);
  }
  return result;
}

Tensor repeat(const Tensor& x, const Size& repeats, std::optional<int> axis) {
  if (!axis) return repeat(ravel(x), repeats, 0);
  return repeat_along("repeat", x, ops::resolve_axis("repeat", *axis, x.shape()), repeats,
                      Copies::OfEachElement);
}

}  // namespace quorem
