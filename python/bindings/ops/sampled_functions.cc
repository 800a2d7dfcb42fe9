#include "quorem/sampled_functions.h"

#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/tensor/checks.h"
#include "python/bindings/arguments.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;

py::object bound_gradient(TensorLike f, const py::args& spacings, Hint<"int | Sequence[int]"> axis,
                          IntLike edge_order) {
  const Arguments read("gradient", {f, spacings});
  const Tensor samples = read.tensor(f);
  const std::vector<int> axes = ops::resolve_axes("gradient", read.axes(axis), samples.shape());
  if (spacings.size() > 1 && spacings.size() != axes.size()) {
    throw py::type_error(message("gradient: there are ", spacings.size(), " spacings for ",
                                 axes.size(), " axes; give one for all, or one for each"));
  }
  std::vector<Tensor> slopes;
  for (size_t k = 0; k < axes.size(); ++k) {
    const Operand spacing = spacings.empty() ? 1 : read.operand(spacings[k % spacings.size()]);
    slopes.push_back(gradient(samples, spacing, axes[k], read.axis(edge_order)));
  }
  return slopes.size() == 1 ? py::cast(std::move(slopes[0])) : to_python(std::move(slopes));
}

}  // namespace

void bind_sampled_functions(py::module_& module) {
  module.def(
      "interp",
      [](TensorLike x, TensorLike xp, TensorLike fp, OperandLike left, OperandLike right,
         FloatLike period) {
        const Arguments read("interp", {x, xp, fp});
        return interp(read.tensor(x), read.tensor(xp), read.tensor(fp), read.optional_operand(left),
                      read.optional_operand(right), read.optional_real(period));
      },
      "x"_a, "xp"_a, "fp"_a, or_none("left"), or_none("right"), or_none("period"),
      "The values at x of the straight lines between the points (xp, fp), where xp rises. Beyond "
      "the ends they are `left` and `right`, by default the nearest of fp. With a `period`, x and "
      "xp are angles.");
  const auto sliding = [&](const char* name, decltype(&convolve) slide, const char* usual,
                           const char* doc) {
    module.def(
        name,
        [name, slide](TensorLike a, TensorLike v, Hint<"Literal['full', 'same', 'valid']"> mode) {
          const Arguments read(name, {a, v});
          const size_t part = read.choice("mode", mode, {"full", "same", "valid"});
          return slide(read.tensor(a), read.tensor(v), static_cast<ConvolutionMode>(part));
        },
        "a"_a, "v"_a, "mode"_a = usual, doc);
  };
  sliding("convolve", convolve, "full",
          "Of two vectors, by direct sums: at every overlap, at as many as the longer has "
          "elements, or only where the shorter lies within it.");
  sliding("correlate", correlate, "valid", "`convolve` with v reversed and conjugated.");
  module.def(
      "gradient", &bound_gradient, "f"_a, py::pos_only(), or_none("axis"), "edge_order"_a = 1,
      Stub{"(f: _Tensor, /, *spacings: _Operand, axis: int | Sequence[int] | None = None, "
           "edge_order: int = 1) -> Any"},
      "The slopes of samples by finite differences: a tensor for one axis, or else a tuple. "
      "A spacing is a distance or a vector of coordinates. `grad` differentiates functions.");
  module.def(
      "trapezoid",
      [](TensorLike y, TensorLike x, OperandLike dx, AxisLike axis) {
        const Arguments read("trapezoid", {y, x, dx});
        const Tensor heights = read.tensor(y);
        return trapezoid(heights, read.optional_tensor(x), read.operand(dx),
                         read.axis_of(heights, axis));
      },
      "y"_a, or_none("x"), "dx"_a = 1.0, "axis"_a = -1,
      "The integral by the trapezoidal rule, over the coordinates x or steps of dx.");
}

}  // namespace quorem::python
