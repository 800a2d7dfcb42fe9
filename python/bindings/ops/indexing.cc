#include <string>
#include <utility>

#include "core/ir/message.h"
#include "python/bindings/arguments.h"
#include "python/bindings/result_types.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/scans.h"
#include "quorem/sorting.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

/// An empty list has no integer to give it a dtype.
Tensor integers_of(const Arguments& read, handle object) {
  const Tensor given = read.tensor(object);
  return is_sequence(object) && given.size() == 0 ? given.astype(DType::Int64) : given;
}

void bind_gathers(py::module_& module) {
  module.def(
      "take",
      [](TensorLike x, TensorLike indices, AxisLike axis) {
        const Arguments read("take", {x, indices});
        const Tensor tensor = read.tensor(x);
        return take(tensor, integers_of(read, indices), read.optional_axis_of(tensor, axis));
      },
      "x"_a, "indices"_a, py::pos_only(), or_none("axis"),
      "Replaces an axis, or the flattened tensor's, by the axes of the indices.");
  module.def(
      "take_along_axis",
      [](TensorLike x, TensorLike indices, Hint<"_Axis | None"> axis) {
        const Arguments read("take_along_axis", {x, indices});
        const Tensor tensor = read.tensor(x);
        const Tensor positions = integers_of(read, indices);
        if (axis.is_none()) return take_along_axis(tensor.reshape({-1}), positions);
        return take_along_axis(tensor, positions, read.axis_of(tensor, axis));
      },
      "x"_a, "indices"_a, py::pos_only(), "axis"_a = -1,
      "Each element reads its own index along the axis.");
  module.def(
      "scatter_add",
      [](TensorLike x, TensorLike indices, OperandLike values, AxisLike axis) {
        const Arguments read("scatter_add", {x, indices, values});
        const Tensor tensor = read.tensor(x);
        return scatter_add(tensor, integers_of(read, indices), read.operand(values),
                           read.axis_of(tensor, axis));
      },
      "x"_a, "indices"_a, "values"_a, py::pos_only(), "axis"_a = -1,
      "A new tensor: x, with each value added to the element that take_along_axis would read for "
      "its "
      "index. Indices and values broadcast.");
  module.def(
      "repeat",
      [](TensorLike x, Hint<"_Size | _Tensor"> repeats, AxisLike axis) {
        const Arguments read("repeat", {x, repeats});
        const Tensor tensor = read.tensor(x);
        const std::optional<int> along = read.optional_axis_of(tensor, axis);
        const Operand counts =
            is_sequence(repeats) ? integers_of(read, repeats) : read.operand(repeats);
        return counts.tensor() != nullptr ? repeat(tensor, *counts.tensor(), along)
                                          : repeat(tensor, read.size(repeats), along);
      },
      "x"_a, py::pos_only(), "repeats"_a, or_none("axis"),
      "Repeats each element along an axis, or of the flattened tensor. A tensor of counts is "
      "computed at once.");
}

void bind_scans(py::module_& module) {
  const auto standard = [&module](const char* name, decltype(&cumulative_sum) scan,
                                  const char* doc) {
    module.def(
        name,
        [name, scan](TensorLike x, AxisLike axis, DTypeLike dtype, bool include_initial) {
          const Arguments read(name);
          const Tensor tensor = read.tensor(x);
          return scan(tensor, read.optional_axis_of(tensor, axis), read.optional_dtype(dtype),
                      include_initial);
        },
        "x"_a, py::pos_only(), or_none("axis"), py::kw_only(), or_none("dtype"),
        "include_initial"_a = false, doc);
  };
  standard("cumulative_sum", cumulative_sum,
           "The running sums along an axis. Bools and integers widen to 64 bits, unless a dtype is "
           "given. With include_initial, a 0 comes first.");
  standard(
      "cumulative_prod", cumulative_prod,
      "The running products along an axis. Bools and integers widen to 64 bits, unless a dtype "
      "is given. With include_initial, a 1 comes first.");
  const auto extreme = [&module](const char* name, decltype(&cumulative_max) scan,
                                 const char* doc) {
    module.def(
        name,
        [name, scan](TensorLike x, AxisLike axis) {
          const Arguments read(name);
          const Tensor tensor = read.tensor(x);
          return scan(tensor, read.optional_axis_of(tensor, axis));
        },
        "x"_a, py::pos_only(), or_none("axis"), doc);
  };
  extreme("cumulative_max", cumulative_max, "The largest so far along an axis. NaN wins.");
  extreme("cumulative_min", cumulative_min, "The smallest so far along an axis. NaN wins.");
  const auto brief = [&module](const char* name, decltype(&cumsum) scan, const char* doc) {
    module.def(
        name,
        [name, scan](TensorLike x, AxisLike axis, DTypeLike dtype) {
          const Arguments read(name);
          const Tensor tensor = read.tensor(x);
          return scan(tensor, read.optional_axis_of(tensor, axis), read.optional_dtype(dtype));
        },
        "x"_a, py::pos_only(), or_none("axis"), or_none("dtype"), doc);
    add_method(module, name);
  };
  brief("cumsum", cumsum, "cumulative_sum, along the flattened tensor if no axis is given.");
  brief("cumprod", cumprod, "cumulative_prod, along the flattened tensor if no axis is given.");
}

void bind_sorting(py::module_& module) {
  const auto ordering = [&module](const char* name, decltype(&sort) order, const char* doc) {
    module.def(
        name,
        [name, order](TensorLike x, Hint<"_Axis | None"> axis, bool descending, bool /*stable*/) {
          const Arguments read(name);
          const Tensor tensor = read.tensor(x);
          return axis.is_none() ? order(tensor.reshape({-1}), 0, descending)
                                : order(tensor, read.axis_of(tensor, axis), descending);
        },
        "x"_a, py::pos_only(), "axis"_a = -1, py::kw_only(), "descending"_a = false,
        "stable"_a = true, doc);
  };
  ordering("sort", sort, "The values in order along an axis. NaN is the largest. Always stable.");
  ordering("argsort", argsort, "The positions that would sort an axis. Always stable.");
  add_method(module, "argsort");

  const handle top = add_result_type(module, "TopKResult", "values indices", "What topk returns.");
  module.def(
      "topk",
      [top](TensorLike x, SizeLike k, AxisLike axis, bool largest) {
        const Arguments read("topk");
        const Tensor tensor = read.tensor(x);
        const TopK found = topk(tensor, read.size(k), read.axis_of(tensor, axis), largest);
        return top(Tensor(found.values), Tensor(found.indices));
      },
      "x"_a, py::pos_only(), "k"_a, "axis"_a = -1, py::kw_only(), "largest"_a = true,
      Stub{"-> TopKResult"},
      "A named tuple of the k largest `values` along an axis, or the smallest, in order, and their "
      "`indices`. Of equal values the earlier comes first.");
}

void bind_searching(py::module_& module) {
  module.def(
      "searchsorted",
      [](TensorLike x1, OperandLike x2, Hint<"Literal['left', 'right']"> side, TensorLike sorter) {
        const Arguments read("searchsorted", {x1, x2, sorter});
        const bool is_left = read.choice("side", side, {"left", "right"}) == 0;
        return searchsorted(read.tensor(x1), read.operand(x2), is_left ? Side::Left : Side::Right,
                            read.optional_tensor(sorter));
      },
      "x1"_a, "x2"_a, py::pos_only(), "side"_a = "left", or_none("sorter"),
      "Where each of x2 would go in the sorted vector x1: to the left or the right of equal "
      "values.");
  module.def(
      "isin",
      [](OperandLike x1, OperandLike x2, bool invert) {
        const Arguments read("isin", {x1, x2});
        return isin(read.operand(x1), read.operand(x2), invert);
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "invert"_a = false,
      "Whether each of x1 equals any of x2; or with invert, none.");
  module.def(
      "nonzero", [](TensorLike x) { return to_python(nonzero(Arguments("nonzero").tensor(x))); },
      "x"_a, py::pos_only(),
      "For each axis, the coordinates of the elements that are not zero. Computed at once.");
  add_method(module, "nonzero");
  module.def(
      "argwhere", [](TensorLike x) { return argwhere(Arguments("argwhere").tensor(x)); }, "x"_a,
      py::pos_only(), "A row of coordinates for each element that is not zero. Computed at once.");
  module.def(
      "flatnonzero", [](TensorLike x) { return flatnonzero(Arguments("flatnonzero").tensor(x)); },
      "x"_a, py::pos_only(), "Where the flattened tensor is not zero. Computed at once.");
  module.def(
      "bincount",
      [](TensorLike x, TensorLike weights, IntLike minlength) {
        const Arguments read("bincount", {x, weights});
        return bincount(integers_of(read, x), read.optional_tensor(weights),
                        read.integer(minlength));
      },
      "x"_a, py::pos_only(), or_none("weights"), "minlength"_a = 0,
      "How often each integer from 0 up occurs in a vector, or the sum of its weights. The vector "
      "is computed at once; under jit, use scatter_add.");
  module.def(
      "where",
      [](TensorLike condition, OperandLike x1, OperandLike x2) -> py::object {
        const Arguments read("where", {condition, x1, x2});
        if (x1.is_none() && x2.is_none()) return to_python(nonzero(read.tensor(condition)));
        return py::cast(where(read.tensor(condition), read.operand(x1), read.operand(x2)));
      },
      "condition"_a, or_none("x1"), or_none("x2"), py::pos_only(),
      Stub{"(condition: _Tensor, /) -> tuple[Tensor, ...]"},
      Stub{"(condition: _Tensor, x1: _Operand, x2: _Operand, /) -> Tensor"},
      "x1 where the condition holds, else x2. Of the condition alone, nonzero.");
}

void bind_sets(py::module_& module) {
  const auto define = [&module](const char* name, const char* type_name, const char* fields,
                                const std::vector<Tensor Unique::*>& parts, const char* doc) {
    const handle type =
        add_result_type(module, type_name, fields, message("What ", name, " returns.").c_str());
    module.def(
        name,
        [name, type, parts](TensorLike x) {
          const Unique found = unique_all(Arguments(name).tensor(x));
          std::vector<Tensor> chosen;
          chosen.reserve(parts.size());
          for (const auto part : parts) chosen.push_back(found.*part);
          return type(*to_python(std::move(chosen)));
        },
        "x"_a, py::pos_only(), Stub{message("-> ", type_name)}, doc);
  };
  define("unique_all", "UniqueAllResult", "values indices inverse_indices counts",
         {&Unique::values, &Unique::indices, &Unique::inverse_indices, &Unique::counts},
         "A named tuple of the distinct `values`, the `indices` where each first occurs, the "
         "`inverse_indices` that say which of them each element has, and their `counts`.");
  define("unique_counts", "UniqueCountsResult", "values counts", {&Unique::values, &Unique::counts},
         "A named tuple of the distinct `values`, and their `counts`.");
  define("unique_inverse", "UniqueInverseResult", "values inverse_indices",
         {&Unique::values, &Unique::inverse_indices},
         "A named tuple of the distinct `values`, and the `inverse_indices` that say which of them "
         "each element has.");
  module.def(
      "unique_values",
      [](TensorLike x) { return unique_values(Arguments("unique_values").tensor(x)); }, "x"_a,
      py::pos_only(), "The distinct values, in order. Every NaN is distinct. Computed at once.");
}

}  // namespace

void bind_indexing(py::module_& module) {
  bind_gathers(module);
  bind_scans(module);
  bind_sorting(module);
  bind_searching(module);
  bind_sets(module);
}

}  // namespace quorem::python
