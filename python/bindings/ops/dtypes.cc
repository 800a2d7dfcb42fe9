#include <optional>
#include <string>
#include <vector>

#include "core/ir/message.h"
#include "core/tensor/operands.h"
#include "core/tensor/promotion.h"
#include "python/bindings/arguments.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;
using TensorOrDType = Hint<"Tensor | _DType">;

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
    if (PyLong_Check(object.ptr()) || PyFloat_CheckExact(object.ptr()) ||
        PyComplex_CheckExact(object.ptr())) {
      numbers.push_back(read.scalar(object));
    } else {
      const DType next = dtype_of_any(read, object);
      dtype = result_type(dtype.value_or(next), next);
    }
  }
  if (!dtype) throw py::value_error("result_type: needs a tensor or a dtype, not only numbers");
  for (const Scalar& number : numbers) {
    const DType next = ops::default_dtype(number);
    if (ops::kind_rank(next) > ops::kind_rank(*dtype)) dtype = result_type(*dtype, next);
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
      "finfo", [](TensorOrDType type) { return finfo(dtype_of_any(Arguments("finfo"), type)); },
      "type"_a, py::pos_only(),
      "The limits of a float dtype or of a complex one's parts, or of a tensor's.");
  module.def(
      "iinfo", [](TensorOrDType type) { return iinfo(dtype_of_any(Arguments("iinfo"), type)); },
      "type"_a, py::pos_only(), "The limits of an integer dtype, or of a tensor's.");
}

void bind_casts(py::module_& module) {
  module.def(
      "astype",
      [](TensorLike x, DTypeLike dtype, bool copy, DeviceLike device) {
        const Arguments read("astype");
        const Tensor tensor = read.tensor(x);
        Tensor result = tensor.astype(read.dtype(dtype));
        if (!device.is_none() && read.device(device) != result.device()) {
          result = realized(result).to_device(read.device(device));
        }
        const bool is_same = !copy && as_tensor(x) != nullptr && result.node() == tensor.node();
        if (is_same) return py::reinterpret_borrow<py::object>(x);
        return py::cast(result.node() == tensor.node() ? reads::unshared(result) : result);
      },
      "x"_a, py::pos_only(), "dtype"_a, py::kw_only(), "copy"_a = true, or_none("device"),
      Stub{"-> Tensor"},
      "Casts. A float that an integer type cannot hold saturates, and NaN gives 0. With "
      "copy=False, gives x itself if there is nothing to do.");
  add_method(module, "astype");
  module.def(
      "bitcast",
      [](TensorLike x, DTypeLike dtype) {
        const Arguments read("bitcast");
        return bitcast(read.tensor(x), read.dtype(dtype));
      },
      "x"_a, py::pos_only(), "dtype"_a, "The same bits as another dtype of their size.");
  module.def("result_type", &common_dtype,
             Stub{"(*arrays_and_dtypes: Tensor | _DType | complex) -> DType"},
             "The dtype in which tensors, dtypes and Python numbers meet.");
  module.def(
      "can_cast",
      [](TensorOrDType from, DTypeLike to) {
        const Arguments read("can_cast");
        return can_cast(dtype_of_any(read, from), read.dtype(to));
      },
      "from_"_a, "to"_a, py::pos_only(),
      "Whether `to` is of the same kind as a dtype or a tensor's, and holds all of its values.");
  module.def(
      "isdtype",
      [](DTypeLike dtype, Hint<"_DType | tuple[_DType, ...]"> kind) {
        return is_of_kind(Arguments("isdtype").dtype(dtype), kind);
      },
      "dtype"_a, "kind"_a,
      "Whether the dtype is `kind`, or any of a tuple of them: a dtype, 'bool', 'signed integer', "
      "'unsigned integer', 'integral', 'real floating', 'complex floating' or 'numeric'.");
}

}  // namespace

void bind_dtype_functions(py::module_& module) {
  bind_limits(module);
  bind_casts(module);
}

}  // namespace quorem::python
