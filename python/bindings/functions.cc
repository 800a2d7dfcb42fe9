#include "core/message.h"
#include "core/ops/promotion.h"
#include "python/bindings/arguments.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

std::optional<Operand> optional_operand(const Arguments& read, handle object) {
  return object.is_none() ? std::nullopt : std::optional(read.operand(object));
}

void bind_selection(py::module_& module) {
  module.def(
      "clip",
      [](handle x, handle min, handle max) {
        const Arguments read("clip", {x, min, max});
        return clip(read.tensor(x), optional_operand(read, min), optional_operand(read, max));
      },
      "x"_a, py::pos_only(), or_none("min"), or_none("max"), "Limits each element to a range.");
  add_method(module, "clip");
  module.def(
      "nan_to_num",
      [](handle x, handle nan, handle posinf, handle neginf) {
        const Arguments read("nan_to_num");
        const auto value = [&read](handle object) {
          return object.is_none() ? std::nullopt : std::optional(read.real(object));
        };
        return nan_to_num(read.tensor(x), read.real(nan), value(posinf), value(neginf));
      },
      "x"_a, py::pos_only(), py::kw_only(), "nan"_a = 0.0, or_none("posinf"), or_none("neginf"),
      "Replaces NaN and the infinities, the latter by default with the dtype's extremes.");
}

/// Of a tensor or an array too.
DType dtype_of_any(const Arguments& read, handle object) {
  const bool has_one =
      !PyType_Check(object.ptr()) && !py::isinstance<DType>(object) && py::hasattr(object, "dtype");
  return read.dtype(has_one ? object.attr("dtype") : py::reinterpret_borrow<py::object>(object));
}

DType common_dtype(const py::args& arguments) {
  const Arguments read("result_type");
  std::optional<DType> dtype;
  std::vector<Scalar> numbers;
  for (const handle object : arguments) {
    if (PyLong_Check(object.ptr()) || PyFloat_CheckExact(object.ptr())) {
      numbers.push_back(read.scalar(object));
    } else {
      const DType next = dtype_of_any(read, object);
      dtype = result_type(dtype.value_or(next), next);
    }
  }
  if (!dtype) throw py::value_error("result_type: needs a tensor or a dtype, not only numbers");
  for (const Scalar& number : numbers) {
    const DType next = ops::default_dtype(number);
    if (ops::kind_of(next) > ops::kind_of(*dtype)) dtype = next;
  }
  return *dtype;
}

bool is_of_kind(DType dtype, handle kind) {
  if (py::isinstance<py::str>(kind)) return isdtype(dtype, kind.cast<std::string>());
  if (!PyTuple_Check(kind.ptr())) return dtype == Arguments("isdtype").dtype(kind);
  bool found = false;
  for (const handle item : kind) found |= is_of_kind(dtype, item);
  return found;
}

void bind_limits(py::module_& module) {
  py::class_<FloatInfo>(module, "FloatInfo", py::is_final(), "The limits of a float dtype.")
      .def_readonly("dtype", &FloatInfo::dtype, "The dtype that is described.")
      .def_readonly("bits", &FloatInfo::bits, "Bits in one element.")
      .def_readonly("eps", &FloatInfo::eps, "The distance from 1 to the next float.")
      .def_readonly("max", &FloatInfo::max, "The largest finite value.")
      .def_readonly("min", &FloatInfo::min, "The most negative finite value.")
      .def_readonly("smallest_normal", &FloatInfo::smallest_normal,
                    "The least positive value that has full precision.")
      .def_readonly("tiny", &FloatInfo::smallest_normal, "The same as `smallest_normal`.")
      .def("__repr__",
           [](const FloatInfo& self) {
             return py::str("finfo(dtype={}, eps={}, max={}, smallest_normal={})")
                 .format(self.dtype, self.eps, self.max, self.smallest_normal);
           })
      .attr("__module__") = "quorem";
  py::class_<IntegerInfo>(module, "IntegerInfo", py::is_final(), "The limits of an integer dtype.")
      .def_readonly("dtype", &IntegerInfo::dtype, "The dtype that is described.")
      .def_readonly("bits", &IntegerInfo::bits, "Bits in one element.")
      .def_readonly("max", &IntegerInfo::max, "The largest value.")
      .def_readonly("min", &IntegerInfo::min, "The least value.")
      .def("__repr__",
           [](const IntegerInfo& self) {
             return message("iinfo(dtype=", self.dtype, ", min=", self.min, ", max=", self.max,
                            ")");
           })
      .attr("__module__") = "quorem";
  module.def(
      "finfo", [](handle type) { return finfo(dtype_of_any(Arguments("finfo"), type)); }, "type"_a,
      py::pos_only(), "The limits of a float dtype, or of a tensor's.");
  module.def(
      "iinfo", [](handle type) { return iinfo(dtype_of_any(Arguments("iinfo"), type)); }, "type"_a,
      py::pos_only(), "The limits of an integer dtype, or of a tensor's.");
}

void bind_dtypes(py::module_& module) {
  module.def(
      "astype",
      [](const py::object& x, handle dtype, bool copy, handle device) {
        const Arguments read("astype");
        const Tensor tensor = read.tensor(x);
        Tensor result = tensor.astype(read.dtype(dtype));
        if (!device.is_none() && read.device(device) != result.device()) {
          result = realized(result).to_device(read.device(device));
        }
        const bool is_same = !copy && as_tensor(x) != nullptr && result.node() == tensor.node();
        return is_same ? x : py::cast(std::move(result));
      },
      "x"_a, py::pos_only(), "dtype"_a, py::kw_only(), "copy"_a = true, or_none("device"),
      "Casts. A float that an integer type cannot hold saturates, and NaN gives 0. With "
      "copy=False, gives x itself if there is nothing to do.");
  add_method(module, "astype");
  module.def(
      "bitcast",
      [](handle x, handle dtype) {
        const Arguments read("bitcast");
        return bitcast(read.tensor(x), read.dtype(dtype));
      },
      "x"_a, py::pos_only(), "dtype"_a, "The same bits as another dtype of their size.");
  module.def("result_type", &common_dtype,
             "The dtype in which tensors, dtypes and Python numbers meet.");
  module.def(
      "can_cast",
      [](handle from, handle to) {
        const Arguments read("can_cast");
        return can_cast(dtype_of_any(read, from), read.dtype(to));
      },
      "from_"_a, "to"_a, py::pos_only(),
      "Whether `to` is of the same kind as a dtype or a tensor's, and holds all of its values.");
  module.def(
      "isdtype",
      [](handle dtype, handle kind) { return is_of_kind(Arguments("isdtype").dtype(dtype), kind); },
      "dtype"_a, "kind"_a,
      "Whether the dtype is `kind`, or any of a tuple of them: a dtype, 'bool', 'signed integer', "
      "'unsigned integer', 'integral', 'real floating', 'complex floating' or 'numeric'.");
}

void bind_closeness(py::module_& module) {
  const auto define = [&](const char* name, decltype(&isclose) compare, const char* doc) {
    module.def(
        name,
        [name, compare](handle x1, handle x2, handle rtol, handle atol, bool equal_nan) {
          const Arguments read(name, {x1, x2});
          return compare(read.operand(x1), read.operand(x2), read.real(rtol), read.real(atol),
                         equal_nan);
        },
        "x1"_a, "x2"_a, py::pos_only(), "rtol"_a = 1e-5, "atol"_a = 1e-8, "equal_nan"_a = false,
        doc);
  };
  define("isclose", isclose,
         "Whether abs(x1 - x2) <= atol + rtol * abs(x2). An infinity is close only to itself.");
  define("allclose", allclose, "Whether `isclose` holds everywhere, as a 0-d tensor.");
  module.def(
      "array_equal",
      [](handle x1, handle x2, bool equal_nan) {
        const Arguments read("array_equal", {x1, x2});
        return array_equal(read.tensor(x1), read.tensor(x2), equal_nan);
      },
      "x1"_a, "x2"_a, py::pos_only(), "equal_nan"_a = false,
      "Whether the shapes and all the elements are equal, as a 0-d tensor.");
}

Tensor bound_tensordot(handle x1, handle x2, handle axes) {
  const Arguments read("tensordot", {x1, x2});
  if (!is_sequence(axes)) return tensordot(read.tensor(x1), read.tensor(x2), read.axis(axes));
  if (py::len(axes) != 2) {
    throw ShapeError(
        message("tensordot: axes is a count, or the axes of x1 and those of x2, but has ",
                py::len(axes), " entries"));
  }
  return tensordot(read.tensor(x1), read.tensor(x2), read.axis_list(axes[py::int_(0)]),
                   read.axis_list(axes[py::int_(1)]));
}

void bind_products(py::module_& module) {
  module.def(
      "einsum",
      [](handle subscripts, const py::args& operands, handle /*optimize*/) {
        const Arguments read("einsum", {operands});
        if (!py::isinstance<py::str>(subscripts)) read.refuse(subscripts, "a string of subscripts");
        return einsum(subscripts.cast<std::string>(), read.tensors(operands));
      },
      "subscripts"_a, py::pos_only(), "optimize"_a = true,
      "NumPy's sum of products: `einsum('bij,bjk->bik', a, b)`, with diagonals, `...` and implicit "
      "results. The order of the products is always chosen to save work, whatever `optimize` is.");
  module.def("tensordot", &bound_tensordot, "x1"_a, "x2"_a, py::pos_only(), "axes"_a = 2,
             "Sums products over so many last axes of x1 and first axes of x2, or over two lists "
             "of axes.");
  module.def(
      "vecdot",
      [](handle x1, handle x2, handle axis) {
        const Arguments read("vecdot", {x1, x2});
        return vecdot(read.tensor(x1), read.tensor(x2), read.axis(axis));
      },
      "x1"_a, "x2"_a, py::pos_only(), py::kw_only(), "axis"_a = -1,
      "Sums products over one axis. The others broadcast.");
  const auto product = [&](const char* name, decltype(&dot) function, const char* doc) {
    module.def(
        name,
        [name, function](handle x1, handle x2) {
          const Arguments read(name, {x1, x2});
          return function(read.tensor(x1), read.tensor(x2));
        },
        "x1"_a, "x2"_a, py::pos_only(), doc);
  };
  product("dot", dot,
          "Sums products over the last axis of x1 and the last but one of x2, or its only one.");
  product("outer", outer, "The matrix of each element of x1 times each of x2.");
  product("kron", kron, "The Kronecker product: a block of x2, scaled, for each element of x1.");
  const auto by_diagonal = [&](const char* name, decltype(&diagonal) function, const char* doc) {
    module.def(
        name,
        [name, function](handle x, handle offset, handle axis1, handle axis2) {
          const Arguments read(name);
          return function(read.tensor(x), read.integer(offset), read.axis(axis1), read.axis(axis2));
        },
        "x"_a, py::pos_only(), "offset"_a = 0, "axis1"_a = 0, "axis2"_a = 1, doc);
  };
  by_diagonal("diagonal", diagonal,
              "The cells [i, i + offset] of two axes, as a new last axis in their place.");
  by_diagonal("trace", trace, "The sum of `diagonal`.");
  module.def(
      "diag",
      [](handle x, handle k) {
        const Arguments read("diag");
        return diag(read.tensor(x), read.integer(k));
      },
      "x"_a, py::pos_only(), "k"_a = 0,
      "The kth diagonal of a matrix, or the matrix that has a vector there and zeros elsewhere.");
  for (const char* name : {"dot", "diagonal", "trace"}) add_method(module, name);
}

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
      [name, reduce](handle x, handle axis, bool keepdims) {
        const Arguments read(name);
        return reduce(read.tensor(x), read.axes(axis), keepdims);
      },
      doc);
}

void define_spread(py::module_& module, const char* name, decltype(&var) reduce, const char* doc) {
  define_reduction(
      module, name,
      [name, reduce](handle x, handle axis, bool keepdims, handle correction, handle ddof) {
        const Arguments read(name);
        if (read.real(correction) != 0 && read.real(ddof) != 0) {
          throw py::value_error(message(name, ": ddof is another name for correction; give one"));
        }
        return reduce(read.tensor(x), read.axes(axis), keepdims,
                      read.real(correction) + read.real(ddof));
      },
      doc, "correction"_a = 0, "ddof"_a = 0);
}

Tensor bound_quantile(handle x, handle q, handle axis, bool keepdims) {
  const Arguments read("quantile");
  const py::object given =
      py::hasattr(q, "tolist") ? q.attr("tolist")() : py::reinterpret_borrow<py::object>(q);
  if (!is_sequence(given)) {
    return quantile(read.tensor(x), read.real(given), read.axes(axis), keepdims);
  }
  std::vector<double> shares;
  for (const handle share : given) shares.push_back(read.real(share));
  return quantile(read.tensor(x), shares, read.axes(axis), keepdims);
}

void bind_statistics(py::module_& module) {
  define_plain(module, "nanmax", nanmax, "The largest element that is not NaN.");
  define_plain(module, "nanmin", nanmin, "The smallest element that is not NaN.");
  define_plain(module, "nansum", nansum, "`sum`, with NaN as zero.");
  define_plain(module, "nanmean", nanmean, "`mean` of the elements that are not NaN.");
  define_spread(module, "nanvar", nanvar, "`var` of the elements that are not NaN.");
  define_spread(module, "nanstd", nanstd, "`std` of the elements that are not NaN.");
  define_plain(module, "logsumexp", logsumexp, "log(sum(exp(x))), with no overflow on the way.");
  define_plain(module, "median", median, "The middle element, or the mean of the middle two.");
  module.def("quantile", &bound_quantile, "x"_a, py::pos_only(), "q"_a, or_none("axis"),
             py::kw_only(), "keepdims"_a = false,
             "The value that lies q of the way through the sorted elements, on the line between "
             "the two nearest. A list of q adds a first axis. NaN wins.");
  define_reduction(
      module, "vector_norm",
      [](handle x, handle axis, bool keepdims, handle order) {
        const Arguments read("vector_norm");
        return vector_norm(read.tensor(x), read.axes(axis), keepdims, read.real(order));
      },
      "sum(abs(x) ** ord) ** (1 / ord). inf and -inf give the largest and the least magnitude, and "
      "0 counts what is not zero.",
      "ord"_a = 2);
}

void bind_reductions(py::module_& module) {
  define_plain(module, "max", max, "The largest element. NaN wins.");
  define_plain(module, "min", min, "The smallest element. NaN wins.");
  define_plain(module, "all", all, "Whether every element is nonzero.");
  define_plain(module, "any", any, "Whether some element is nonzero.");
  define_plain(module, "count_nonzero", count_nonzero, "How many elements are not zero, as int64.");
  define_plain(module, "mean", mean, "The mean, in float32 for integers.");
  const auto widening = [&](const char* name, decltype(&sum) reduce, const char* doc) {
    define_reduction(
        module, name,
        [name, reduce](handle x, handle axis, bool keepdims, handle dtype) {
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
        [name, is_max](handle x, handle axis, bool keepdims) {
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
      [](handle x, handle n, handle axis, handle prepend, handle append) {
        const Arguments read("diff", {x});
        return diff(read.tensor(x), read.integer(n), read.axis(axis),
                    optional_operand(read, prepend), optional_operand(read, append));
      },
      "x"_a, py::pos_only(), "n"_a = 1, "axis"_a = -1, or_none("prepend"), or_none("append"),
      "Each cell less the one before it, n times over. Of bools, whether they differ.");
}

}  // namespace

void bind_functions(py::module_& module) {
  bind_selection(module);
  bind_limits(module);
  bind_dtypes(module);
  bind_closeness(module);
  bind_products(module);
  bind_reductions(module);
  bind_statistics(module);
}

}  // namespace quorem::python
