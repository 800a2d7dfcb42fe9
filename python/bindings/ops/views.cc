#include <array>
#include <vector>

#include "core/ir/message.h"
#include "core/tensor/operation_scope.h"
#include "python/bindings/arguments.h"
#include "python/bindings/view_writes.h"
#include "quorem/manipulation.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

constexpr std::array kRepeatingModes = {PadMode::Edge, PadMode::Reflect, PadMode::Symmetric,
                                        PadMode::Wrap};

/// NumPy's: one value, one pair, or a pair for each axis. Later axes take the corners.
Tensor pad_with_constants(const Arguments& read, Tensor x, const SizePairs& widths, handle values) {
  if (!is_sequence(values)) return x.pad(widths, values.is_none() ? 0 : read.scalar(values));
  x.pad(widths);  // Checks them.
  const py::object grid = interchange("pad_values")(values, x.ndim());
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const py::object pair = grid[py::int_(axis)];
    SizePairs side(widths.size(), {0, 0});
    side[axis] = {widths[axis].first, 0};
    x = x.pad(side, read.scalar(pair[py::int_(0)]));
    side[axis] = {0, widths[axis].second};
    x = x.pad(side, read.scalar(pair[py::int_(1)]));
  }
  return x;
}

}  // namespace

void bind_views(py::module_& module) {
  const auto by_shape = [&](const char* name, Tensor (*view)(const Tensor&, const Shape&),
                            const char* keyword, const auto&... options) {
    module.def(
        name,
        [name, view](TensorLike x, ShapeLike shape) {
          const Arguments read(name);
          return view(read.tensor(x), read.shape(shape));
        },
        "x"_a, py::pos_only(), py::arg(keyword), options...);
  };
  module.def(
      "reshape",
      [](TensorLike x, ShapeLike shape, Hint<"bool"> /*copy*/) {
        const Arguments read("reshape");
        return read.tensor(x).reshape(read.shape(shape));
      },
      "x"_a, py::pos_only(), "shape"_a, py::kw_only(), or_none("copy"), ReturnsViews(),
      "The same elements in row-major order. Tensors are values, so `copy` changes nothing.");
  by_shape("broadcast_to", broadcast_to, "shape", ReturnsViews(),
           "Repeats axes of size 1 and adds leading ones.");
  by_shape("tile", tile, "repetitions", "Repeats the whole tensor along each axis.");
  const auto by_axes = [&](const char* name, Tensor (*view)(const Tensor&, const Axes&),
                           const char* doc) {
    module.def(
        name,
        [name, view](TensorLike x, AxesLike axis) {
          const Arguments read(name);
          return view(read.tensor(x), read.axes(axis));
        },
        "x"_a, py::pos_only(), or_none("axis"), ReturnsViews(), doc);
  };
  by_axes("flip", flip, "Reverses the given axes, or all.");
  by_axes("squeeze", squeeze, "Drops the given axes, or all those of size 1.");

  module.def(
      "permute_dims",
      [](TensorLike x, Hint<"Sequence[int]"> axes) {
        const Arguments read("permute_dims");
        const ops::OperationScope scope("permute_dims");
        return permute_dims(read.tensor(x), read.axis_list(axes));
      },
      "x"_a, py::pos_only(), "axes"_a, ReturnsViews(), "Axis k of the result is axis axes[k].");
  module.def(
      "moveaxis",
      [](TensorLike x, IntsLike source, IntsLike destination) {
        const Arguments read("moveaxis");
        return moveaxis(read.tensor(x), read.axis_list(source), read.axis_list(destination));
      },
      "x"_a, py::pos_only(), "source"_a, "destination"_a, ReturnsViews(),
      "The other axes keep their order.");
  module.def(
      "matrix_transpose",
      [](TensorLike x) { return matrix_transpose(Arguments("matrix_transpose").tensor(x)); }, "x"_a,
      py::pos_only(), ReturnsViews(), "Swaps the last two axes.");
  module.def(
      "expand_dims",
      [](TensorLike x, IntsLike axis) {
        const Arguments read("expand_dims");
        return expand_dims(read.tensor(x), read.axis_list(axis));
      },
      "x"_a, py::pos_only(), "axis"_a = 0, ReturnsViews(),
      "Adds axes of size 1, at these positions in the result.");
  module.def(
      "broadcast_arrays",
      [](const py::args& tensors) {
        return to_python(
            broadcast_arrays(Arguments("broadcast_arrays", {tensors}).tensors(tensors)));
      },
      Stub{"(*arrays: _Tensor) -> tuple[Tensor, ...]"}, "The tensors, broadcast to one shape.");
  module.def(
      "broadcast_shapes",
      [](const py::args& given) {
        std::vector<Shape> shapes;
        for (const handle shape : given)
          shapes.push_back(Arguments("broadcast_shapes").shape(shape));
        return to_python(broadcast_shapes(shapes));
      },
      Stub{"(*shapes: _Shape) -> tuple[int, ...]"},
      "The shape to which tensors of these shapes would broadcast.");
  module.def(
      "pad",
      [](TensorLike x, Hint<"_Shape | _Pairs"> pad_width,
         Hint<"Literal['constant', 'edge', 'reflect', 'symmetric', 'wrap']"> mode,
         Hint<"_Scalar | Sequence[_Scalar | Sequence[_Scalar]]"> value) {
        const Arguments read("pad");
        const Tensor tensor = read.tensor(x);
        SizePairs widths = read.widths(pad_width, tensor.ndim());
        if (widths.size() == 1) widths.assign(tensor.ndim(), std::pair(widths.front()));
        const size_t chosen =
            read.choice("mode", mode, {"constant", "edge", "reflect", "symmetric", "wrap"});
        if (chosen == 0) return pad_with_constants(read, tensor, widths, value);
        if (!value.is_none()) {
          throw py::value_error(message("pad: constant_values goes with the mode 'constant', not '",
                                        read.text(mode), "'"));
        }
        return pad(tensor, widths, kRepeatingModes[chosen - 1]);
      },
      "x"_a, py::pos_only(), "pad_width"_a, "mode"_a = "constant", py::kw_only(),
      or_none("constant_values"),
      "Adds (before, after) elements to each axis. They hold constant_values, which are given as "
      "the widths are and default to 0, or repeat the axis by NumPy's modes: 'edge', 'reflect', "
      "'symmetric' or 'wrap'.");
  module.def(
      "roll",
      [](TensorLike x, IntsLike shift, AxesLike axis) {
        const Arguments read("roll");
        return roll(read.tensor(x), read.integers(shift), read.axes(axis));
      },
      "x"_a, py::pos_only(), "shift"_a, or_none("axis"),
      "Shifts elements along axes, or through the flattened tensor, wrapping round.");
  module.def(
      "flatten",
      [](TensorLike x, IntLike first, IntLike last) {
        const Arguments read("flatten");
        return flatten(read.tensor(x), read.axis(first), read.axis(last));
      },
      "x"_a, py::pos_only(), "start_dim"_a = 0, "end_dim"_a = -1, ReturnsViews(),
      "Merges the axes from start_dim to end_dim, both included, into one.");
  module.def(
      "ravel", [](TensorLike x) { return ravel(Arguments("ravel").tensor(x)); }, "x"_a,
      py::pos_only(), ReturnsViews(), "The elements as a vector, in row-major order.");
  const auto widen = [&](const char* name, Tensor (*view)(const Tensor&), const char* doc) {
    module.def(
        name, [name, view](TensorLike x) { return view(Arguments(name).tensor(x)); }, "x"_a,
        py::pos_only(), ReturnsViews(), doc);
  };
  widen("atleast_1d", atleast_1d, "Makes a number a vector.");
  widen("atleast_2d", atleast_2d, "Makes a number or a vector a matrix of one row.");
  widen("atleast_3d", atleast_3d, "As `atleast_2d`, and then a matrix gains a last axis.");
  module.def(
      "swapaxes",
      [](TensorLike x, IntLike first, IntLike second) {
        const Arguments read("swapaxes");
        const ops::OperationScope scope("swapaxes");
        return swapaxes(read.tensor(x), read.axis(first), read.axis(second));
      },
      "x"_a, py::pos_only(), "axis1"_a, "axis2"_a, ReturnsViews(), "Exchanges two axes.");
  module.def(
      "sliding_window_view",
      [](TensorLike x, ShapeLike window, IntsLike axis) {
        const Arguments read("sliding_window_view");
        return sliding_window_view(read.tensor(x), read.shape(window), read.axes(axis));
      },
      "x"_a, py::pos_only(), "window_shape"_a, or_none("axis"), ReturnsViews(),
      "Every window that fits along the given axes, or all. The axes within a window come last.");
  for (const char* name : {"flatten", "ravel", "squeeze", "swapaxes"}) add_method(module, name);
}

}  // namespace quorem::python
