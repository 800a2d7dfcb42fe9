#include <vector>

#include "python/bindings/arguments.h"
#include "python/bindings/view_writes.h"
#include "quorem/manipulation.h"

namespace quorem::python {

using py::literals::operator""_a;

void bind_joins(py::module_& module) {
  module.def(
      "concat",
      [](TensorsLike arrays, Hint<"int | None"> axis) {
        const Arguments read("concat", {arrays});
        std::vector<Tensor> tensors = read.tensors(arrays);
        if (!axis.is_none()) return concat(tensors, read.axis(axis));
        for (Tensor& tensor : tensors) tensor = tensor.reshape({-1});
        return concat(tensors);
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0, "Joins along an axis. None flattens them first.");
  module.def(
      "stack",
      [](TensorsLike arrays, IntLike axis) {
        const Arguments read("stack", {arrays});
        return stack(read.tensors(arrays), read.axis(axis));
      },
      "arrays"_a, py::pos_only(), "axis"_a = 0, "Joins along a new axis.");
  module.def(
      "unstack",
      [](TensorLike x, IntLike axis) {
        const Arguments read("unstack");
        return to_python(unstack(read.tensor(x), read.axis(axis)));
      },
      "x"_a, py::pos_only(), "axis"_a = 0, ReturnsViews(), "The slices along an axis.");
  const auto join = [&](const char* name, Tensor (*function)(const std::vector<Tensor>&),
                        const char* doc) {
    module.def(
        name,
        [name, function](TensorsLike arrays) {
          return function(Arguments(name, {arrays}).tensors(arrays));
        },
        "arrays"_a, py::pos_only(), doc);
  };
  join("hstack", hstack, "Joins along axis 1, or along the only axis of vectors.");
  join("vstack", vstack, "Joins along axis 0, taking a vector as a row.");
  const auto divide = [&](const char* name,
                          std::vector<Tensor> (*by_count)(const Tensor&, int64_t, int),
                          const char* doc) {
    module.def(
        name,
        [name, by_count](TensorLike x, Hint<"_Shape | _Tensor"> where, IntLike along) {
          const Arguments read(name);
          const Tensor whole = read.tensor(x);
          const int axis = read.axis(along);
          // An array of positions, such as a cumulative sum, is read as a list.
          const py::object given = py::hasattr(where, "tolist")
                                       ? where.attr("tolist")()
                                       : py::reinterpret_borrow<py::object>(where);
          return py::list(to_python(is_sequence(given)
                                        ? split(whole, read.shape(given), axis)
                                        : by_count(whole, read.integer(given), axis)));
        },
        "x"_a, py::pos_only(), "indices_or_sections"_a, "axis"_a = 0, ReturnsViews(),
        Stub{"-> list[Tensor]"}, doc);
  };
  divide("split", split, "Cuts an axis at the given positions, or into so many equal parts.");
  divide("array_split", array_split,
         "As `split`, but the first few parts may be one element longer than the rest.");
}

}  // namespace quorem::python
