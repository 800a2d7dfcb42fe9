#include <string>

#include "core/ir/message.h"
#include "python/bindings/arguments.h"
#include "quorem/elementwise.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

/// Adds a function of `(x, /, axis=None, *, keepdims=False)`, and of any more keywords.
template <class Call, class... Keywords>
void define_reduction(py::module_& module, const char* name, Call call, const char* doc,
                      const Keywords&... keywords) {
  module.def(name, call, "x"_a, py::pos_only(), or_none("axis"), py::kw_only(),
             "keepdims"_a = false, keywords..., doc);
}

void define_plain(py::module_& module, const char* name,
                  Tensor (*reduce)(const Tensor&, const Axes&, bool), const char* doc) {
  define_reduction(
      module, name,
      [name, reduce](TensorLike x, AxesLike axis, bool keepdims) {
        const Arguments read(name);
        return reduce(read.tensor(x), read.axes(axis), keepdims);
      },
      doc);
}

/// PyTorch's `max(x, y)` is elementwise, so a tensor is left to `quorem._aliases.forms` to read.
void define_extreme(py::module_& module, const char* name,
                    Tensor (*reduce)(const Tensor&, const Axes&, bool), const char* doc) {
  define_reduction(
      module, name,
      [name, reduce](TensorLike x, AxesLike axis, bool keepdims) {
        const Arguments read(name);
        if (as_tensor(axis) != nullptr) read.refuse(axis, "an axis");
        return reduce(read.tensor(x), read.axes(axis), keepdims);
      },
      doc);
}

void define_spread(py::module_& module, const char* name, decltype(&var) reduce, const char* doc) {
  define_reduction(
      module, name,
      [name, reduce](TensorLike x, AxesLike axis, bool keepdims, FloatLike correction,
                     FloatLike ddof) {
        const Arguments read(name);
        if (read.real(correction) != 0 && read.real(ddof) != 0) {
          throw py::value_error(message(name, ": ddof is another name for correction; give one"));
        }
        return reduce(read.tensor(x), read.axes(axis), keepdims,
                      read.real(correction) + read.real(ddof));
      },
      doc, "correction"_a = 0, "ddof"_a = 0);
}

void bind_standard_reductions(py::module_& module) {
  define_extreme(module, "max", max, "The largest element. NaN wins.");
  define_extreme(module, "min", min, "The smallest element. NaN wins.");
  define_plain(module, "all", all, "Whether every element is nonzero.");
  define_plain(module, "any", any, "Whether some element is nonzero.");
  define_plain(module, "count_nonzero", count_nonzero, "How many elements are not zero, as int64.");
  define_plain(module, "mean", mean, "The mean, in float32 for integers.");
  const auto widening = [&](const char* name, decltype(&sum) reduce, const char* doc) {
    define_reduction(
        module, name,
        [name, reduce](TensorLike x, AxesLike axis, bool keepdims, DTypeLike dtype) {
          const Arguments read(name);
          return reduce(read.tensor(x), read.axes(axis), keepdims, read.optional_dtype(dtype));
        },
        doc, or_none("dtype"));
  };
  widening("sum", sum, "The sum. Bools and integers widen to 64 bits, unless a dtype is given.");
  widening("prod", prod,
           "The product. Bools and integers widen to 64 bits, unless a dtype is given.");
  for (const auto& [name, is_max] : {std::pair("argmax", true), std::pair("argmin", false)}) {
    define_reduction(
        module, name,
        [name, is_max](TensorLike x, AxisLike axis, bool keepdims) {
          const Arguments read(name);
          const auto along = [&, tensor = read.tensor(x)](const auto& which) {
            return is_max ? argmax(tensor, which, keepdims) : argmin(tensor, which, keepdims);
          };
          return py::isinstance<py::str>(axis) ? along(axis.cast<std::string>())
                                               : along(read.optional_axis(axis));
        },
        is_max ? "The first position of the largest element, or of NaN."
               : "The first position of the smallest element, or of NaN.");
  }
  define_spread(
      module, "var", var,
      "The variance: the squared deviations over their number less `correction`, or NumPy's "
      "`ddof`.");
  define_spread(module, "std", stddev, "The square root of `var`.");
  for (const char* name : {"all", "any", "argmax", "argmin", "count_nonzero", "max", "mean", "min",
                           "prod", "std", "sum", "var"}) {
    add_method(module, name);
  }
  module.def(
      "diff",
      [](TensorLike x, IntLike n, IntLike axis, OperandLike prepend, OperandLike append) {
        const Arguments read("diff", {x});
        return diff(read.tensor(x), read.integer(n), read.axis(axis),
                    read.optional_operand(prepend), read.optional_operand(append));
      },
      "x"_a, py::pos_only(), "n"_a = 1, "axis"_a = -1, or_none("prepend"), or_none("append"),
      "Each element less the one before it, n times over. Of bools, whether they differ.");
}

void bind_composed_reductions(py::module_& module) {
  define_plain(module, "nanmax", nanmax, "The largest element that is not NaN.");
  define_plain(module, "nanmin", nanmin, "The smallest element that is not NaN.");
  define_plain(module, "nansum", nansum, "`sum`, with NaN as zero.");
  define_plain(module, "nanprod", nanprod, "`prod`, with NaN as one.");
  define_plain(module, "nanmean", nanmean, "`mean` of the elements that are not NaN.");
  define_spread(module, "nanvar", nanvar, "`var` of the elements that are not NaN.");
  define_spread(module, "nanstd", nanstd, "`std` of the elements that are not NaN.");
  define_plain(module, "logsumexp", logsumexp, "log(sum(exp(x))), with no overflow on the way.");
  define_plain(module, "median", median, "The middle element, or the mean of the middle two.");
  define_plain(module, "nanmedian", nanmedian, "`median` of the elements that are not NaN.");
  for (const auto& [name, find] :
       {std::pair("nanargmax", &nanargmax), std::pair("nanargmin", &nanargmin)}) {
    define_reduction(
        module, name,
        [name, find](TensorLike x, AxisLike axis, bool keepdims) {
          const Arguments read(name);
          const Tensor tensor = read.tensor(x);
          return find(tensor, read.optional_axis_of(tensor, axis), keepdims);
        },
        find == &nanargmax ? "The first position of `nanmax`, or 0 among nothing but NaN."
                           : "The first position of `nanmin`, or 0 among nothing but NaN.");
  }
  define_reduction(
      module, "vector_norm",
      [](TensorLike x, AxesLike axis, bool keepdims, FloatLike order) {
        const Arguments read("vector_norm");
        return vector_norm(read.tensor(x), read.axes(axis), keepdims, read.real(order));
      },
      "sum(abs(x) ** ord) ** (1 / ord). inf and -inf give the largest and the least magnitude, and "
      "0 counts what is not zero.",
      "ord"_a = 2);
}

}  // namespace

void bind_reductions(py::module_& module) {
  bind_standard_reductions(module);
  bind_composed_reductions(module);
}

}  // namespace quorem::python
