#include "python/bindings/arguments.h"

#include <algorithm>
#include <complex>
#include <limits>
#include <string>
#include <utility>

#include "core/ir/message.h"
#include "core/runtime/graph/view_writes.h"
#include "core/tensor/formula.h"
#include "core/tensor/operands.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "core/tensor/reads.h"
#include "python/bindings/debugging.h"
#include "python/bindings/gil.h"
#include "python/bindings/view_writes.h"
#include "quorem/dtype_functions.h"
#include "quorem/errors.h"

namespace quorem::python {
namespace {

std::string text_of(py::handle object) { return py::str(object); }

/// Huge numbers saturate, as they do in Python's own slices.
int64_t saturated(py::handle object) {
  const Py_ssize_t value = PyNumber_AsSsize_t(object.ptr(), nullptr);
  if (value == -1 && PyErr_Occurred() != nullptr) throw py::error_already_set();
  return value;
}

/// An array of integers, as nested lists. Anything else stays as it is.
py::object listed(py::handle object) {
  const bool is_array = !PyLong_Check(object.ptr()) && !is_sequence(object) &&
                        py::hasattr(object, "tolist") && py::hasattr(object, "__len__");
  return is_array ? object.attr("tolist")() : py::reinterpret_borrow<py::object>(object);
}

template <class Convert>
auto one_or_many(py::handle object, Convert convert) {
  std::vector<decltype(convert(object))> values;
  if (!is_sequence(object)) return decltype(values){convert(object)};
  for (const py::handle item : object) values.push_back(convert(item));
  return values;
}

}  // namespace

py::object to_python(const Size& size) {
  return size.is_constant() ? py::int_(size.offset()) : py::cast(SymbolicSize{size});
}

py::typing::Tuple<py::int_, py::ellipsis> to_python(const Shape& shape) {
  py::typing::Tuple<py::int_, py::ellipsis> sizes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = to_python(shape[axis]);
  return sizes;
}

py::typing::Tuple<Tensor, py::ellipsis> to_python(std::vector<Tensor> tensors) {
  py::typing::Tuple<Tensor, py::ellipsis> objects(tensors.size());
  for (size_t k = 0; k < tensors.size(); ++k) objects[k] = py::cast(std::move(tensors[k]));
  return objects;
}

py::str decode_path(const std::string& text) {
  return py::module_::import("os").attr("fsdecode")(py::bytes(text));
}

Tensor* as_tensor(py::handle object) {
  static auto* const kType = reinterpret_cast<PyTypeObject*>(py::type::of<Tensor>().ptr());
  if (Py_TYPE(object.ptr()) != kType) return nullptr;
  // Every op and every guard calls this, and pybind11's cast would look the type up again.
  const auto* instance = reinterpret_cast<py::detail::instance*>(object.ptr());
  return instance->simple_holder_constructed
             ? static_cast<Tensor*>(instance->simple_value_holder[0])
             : &object.cast<Tensor&>();
}

bool is_sequence(py::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr()) || PyRange_Check(object.ptr());
}

Tensor as_result(Tensor x) {
  note_result(x);
  if (!x.node()->is_volatile() && x.node()->view_write() == nullptr) return x;
  return Tensor(reads::as_operand(x.node()), x.roles());
}

py::object sharing(Tensor x) {
  return py::reinterpret_steal<py::object>(
      py::detail::type_caster_base<Tensor>::cast(std::move(x), py::return_value_policy::move, {}));
}

Tensor realized(const Tensor& tensor) {
  abandon_dead_views();
  if (tensor.is_realized()) return reads::computed(tensor);
  // Another thread may assign to the object once the GIL is free.
  const Tensor copy = tensor;  // NOLINT(performance-unnecessary-copy-initialization)
  const WithoutGil release;
  return reads::computed(copy);
}

py::object interchange(const char* name) {
  return py::module_::import("quorem._interchange.arrays").attr(name);
}

void add_method(py::module_& module, const char* name) {
  module.attr("Tensor").attr(name) =
      py::reinterpret_steal<py::object>(PyInstanceMethod_New(module.attr(name).ptr()));
}

void Arguments::refuse(py::handle object, std::string_view wanted) const {
  throw py::type_error(
      message(operation_, ": expected ", wanted, ", not ", Py_TYPE(object.ptr())->tp_name));
}

Arguments::Arguments(std::string_view operation, std::initializer_list<py::handle> operands)
    : operation_(operation) {
  const auto note = [this](py::handle object) {
    const Tensor* tensor = as_tensor(object);
    if (tensor == nullptr) return;
    if (!device_) device_ = tensor->device();
    has_float64_ = has_float64_ || real_dtype(tensor->dtype()) == DType::Float64;
  };
  for (const py::handle operand : operands) {
    note(operand);
    if (!PyList_Check(operand.ptr()) && !PyTuple_Check(operand.ptr())) continue;
    for (const py::handle item : operand) note(item);
  }
}

Tensor Arguments::tensor(py::handle object) const {
  if (const Tensor* tensor = as_tensor(object)) {
    // The copy may outlive the object, as a traced function's result does.
    if (const auto& write = tensor->node()->view_write()) write->mark_read();
    return *tensor;
  }
  if (!try_scalar(object) && !is_sequence(object) && !py::hasattr(object, "__array__")) {
    refuse(object, "a Tensor");
  }
  const auto as = [&](std::optional<DType> dtype) {
    return interchange("asarray")(object, dtype, py::arg("device") = device_.value_or(Device()))
        .cast<Tensor>();
  };
  Tensor usual = as(std::nullopt);
  const bool is_rounded =
      real_dtype(usual.dtype()) == DType::Float32 &&
      (is_sequence(object) || PyFloat_Check(object.ptr()) || PyComplex_Check(object.ptr()));
  if (has_float64_ && is_rounded) return as(result_type(usual.dtype(), DType::Float64));
  return usual;
}

std::optional<Tensor> Arguments::optional_tensor(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(tensor(object));
}

std::vector<Tensor> Arguments::tensors(py::handle sequence) const {
  if (!is_sequence(sequence)) refuse(sequence, "a list or tuple of tensors");
  return one_or_many(sequence, [this](py::handle item) { return tensor(item); });
}

std::optional<Scalar> Arguments::try_scalar(py::handle object) const {
  PyObject* const pointer = object.ptr();
  if (PyBool_Check(pointer)) return pointer == Py_True;
  if (PyFloat_Check(pointer)) return PyFloat_AS_DOUBLE(pointer);
  if (PyComplex_Check(pointer)) {
    return std::complex(PyComplex_RealAsDouble(pointer), PyComplex_ImagAsDouble(pointer));
  }
  if (PyLong_Check(pointer)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(pointer, &overflow);
    if (overflow == 0) return value;
    const uint64_t large = PyLong_AsUnsignedLongLong(pointer);
    if (PyErr_Occurred() == nullptr) return large;
    PyErr_Clear();
    throw DTypeError(message(operation_, ": ", text_of(object),
                             " is out of range for every integer dtype; write it as a float"));
  }
  if (py::isinstance<SymbolicSize>(object)) return object.cast<const SymbolicSize&>().value;
  if (py::isinstance<SymbolicFloat>(object)) return object.cast<const SymbolicFloat&>().value;
  const py::object number = interchange("python_number")(object);
  return number.is_none() ? std::nullopt : try_scalar(number);
}

Scalar Arguments::scalar(py::handle object) const {
  if (std::optional<Scalar> value = try_scalar(object)) return *value;
  refuse(object, "a number");
}

std::optional<Operand> Arguments::try_operand(py::handle object) const {
  if (const Tensor* tensor = as_tensor(object)) return *tensor;
  if (const std::optional<Scalar> value = try_scalar(object)) return *value;
  if (is_sequence(object) || py::hasattr(object, "__array__")) return tensor(object);
  return std::nullopt;
}

Operand Arguments::operand(py::handle object) const {
  if (std::optional<Operand> value = try_operand(object)) return *value;
  refuse(object, "a Tensor or a number");
}

std::optional<Operand> Arguments::optional_operand(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(operand(object));
}

int64_t Arguments::integer(py::handle object) const {
  if (PyIndex_Check(object.ptr()) == 0) refuse(object, "an integer");
  const int64_t value = saturated(object);
  if (value == std::numeric_limits<int64_t>::max() ||
      value == std::numeric_limits<int64_t>::min()) {
    throw ShapeError(message(operation_, ": ", text_of(object), " overflows int64"));
  }
  return value;
}

std::optional<int64_t> Arguments::optional_integer(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(integer(object));
}

std::vector<int64_t> Arguments::integers(py::handle object) const {
  return one_or_many(listed(object), [this](py::handle item) { return integer(item); });
}

double Arguments::real(py::handle object) const {
  if (PyNumber_Check(object.ptr()) == 0) refuse(object, "a number");
  if (PyComplex_Check(object.ptr())) refuse(object, "a real number");
  return py::float_(py::reinterpret_borrow<py::object>(object));
}

std::optional<double> Arguments::optional_real(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(real(object));
}

Size Arguments::size(py::handle object) const {
  if (!PyLong_Check(object.ptr()) && py::isinstance<SymbolicSize>(object)) {
    return object.cast<const SymbolicSize&>().value;
  }
  return integer(object);
}

Shape Arguments::shape(py::handle object) const {
  return one_or_many(listed(object), [this](py::handle item) { return size(item); });
}

std::optional<Shape> Arguments::optional_shape(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(shape(object));
}

SizePairs Arguments::pairs(py::handle sequence) const {
  if (!is_sequence(sequence)) refuse(sequence, "a pair for each axis");
  return one_or_many(sequence, [this](py::handle item) {
    if (!is_sequence(item)) refuse(item, "a pair of sizes");
    const Shape pair = shape(item);
    if (pair.size() != 2) throw ShapeError(message(operation_, ": ", pair, " is not a pair"));
    return std::pair(pair[0], pair[1]);
  });
}

SizePairs Arguments::widths(py::handle object, int ndim) const {
  const auto pair = [this](py::handle item) {
    const Shape sizes = shape(item);
    if (sizes.empty() || sizes.size() > 2) {
      throw ShapeError(message(operation_, ": ", sizes, " is not a pair"));
    }
    return std::pair(sizes.front(), sizes.back());
  };
  const py::object given = listed(object);
  if (is_sequence(given) && (py::len(given) == 0 || is_sequence(given[py::int_(0)]))) {
    return one_or_many(given, pair);
  }
  return {static_cast<size_t>(ndim), pair(given)};
}

int Arguments::axis(py::handle object) const {
  // A bool here was meant for another argument, as in PyTorch's `x.var(False)`.
  if (PyBool_Check(object.ptr())) refuse(object, "an integer for an axis");
  const int64_t value = integer(object);
  if (!std::in_range<int>(value)) {
    throw ShapeError(message(operation_, ": axis ", value, " is out of range"));
  }
  return static_cast<int>(value);
}

std::optional<int> Arguments::optional_axis(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(axis(object));
}

int Arguments::axis_of(const Tensor& x, py::handle object) const {
  const ops::OperationScope scope(operation_);
  return py::isinstance<py::str>(object) ? x.axis(text_of(object)) : axis(object);
}

std::optional<int> Arguments::optional_axis_of(const Tensor& x, py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(axis_of(x, object));
}

std::vector<int> Arguments::axis_list(py::handle object) const {
  return one_or_many(listed(object), [this](py::handle item) { return axis(item); });
}

Axes Arguments::axes(py::handle object) const {
  if (object.is_none()) return {};
  if (py::isinstance<py::str>(object)) return text_of(object);
  if (!is_sequence(object)) return axis_list(object);
  std::vector<int> positions;
  std::string roles;
  bool has_roles = false;
  for (const py::handle item : object) {
    if (py::isinstance<py::str>(item)) {
      roles += (roles.empty() ? "" : " ") + text_of(item);
      has_roles = true;
    } else {
      positions.push_back(axis(item));
    }
  }
  return !has_roles ? Axes(std::move(positions)) : Axes(std::move(positions), std::move(roles));
}

Subscript Arguments::subscript(py::handle object) const {
  if (object.is_none()) return NewAxis{};
  if (object.ptr() == Py_Ellipsis) return Ellipsis{};
  if (const Tensor* indices = as_tensor(object)) return *indices;
  const auto position = [this](py::handle item) {
    return PyLong_Check(item.ptr()) ? Size(saturated(item)) : size(item);
  };
  if (PySlice_Check(object.ptr())) {
    const auto edge = [&](const char* name) {
      const py::object given = object.attr(name);
      return given.is_none() ? std::nullopt : std::optional(position(given));
    };
    const Size step = edge("step").value_or(1);
    if (!step.is_constant()) throw ShapeError("indexing: a slice's step cannot depend on a Dim");
    return Slice{edge("start"), edge("stop"), step.offset()};
  }
  if (PyLong_CheckExact(object.ptr())) return position(object);
  if (const std::optional<Scalar> number = try_scalar(object)) {
    if (std::holds_alternative<bool>(number->value())) return tensor(object);
    if (is_integer(ops::default_dtype(*number))) return position(object);
  } else if (is_sequence(object) || py::hasattr(object, "__array__")) {
    const Tensor given = tensor(object);
    return is_sequence(object) && given.size() == 0 ? given.astype(DType::Int64) : given;
  }
  throw IndexError(message(
      "a subscript takes integers, slices, None, ..., and tensors of integers or bools, not ",
      Py_TYPE(object.ptr())->tp_name));
}

std::vector<Subscript> Arguments::subscripts(py::handle key) const {
  if (!PyTuple_Check(key.ptr())) return {subscript(key)};
  return one_or_many(key, [this](py::handle item) { return subscript(item); });
}

DType Arguments::dtype(py::handle object) const {
  if (py::isinstance<DType>(object)) return object.cast<DType>();
  return interchange("to_dtype")(object, operation_).cast<DType>();
}

std::optional<DType> Arguments::optional_dtype(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(dtype(object));
}

Device Arguments::device(py::handle object) const {
  if (object.is_none()) return {};
  if (py::isinstance<py::str>(object)) return Device(text_of(object));
  if (!py::isinstance<Device>(object)) refuse(object, "a device or its name");
  return object.cast<Device>();
}

std::optional<Device> Arguments::optional_device(py::handle object) const {
  return object.is_none() ? std::nullopt : std::optional(device(object));
}

std::string Arguments::text(py::handle object, std::string_view wanted) const {
  if (!py::isinstance<py::str>(object)) refuse(object, wanted);
  return text_of(object);
}

size_t Arguments::choice(std::string_view option, py::handle object,
                         std::initializer_list<std::string_view> choices) const {
  const std::string given = text(object, message("a string for ", option));
  const auto* const found = std::ranges::find(choices, given);
  if (found != choices.end()) return found - choices.begin();
  std::string words;
  for (const std::string_view& word : choices) {
    if (!words.empty()) words += &word + 1 == choices.end() ? " or " : ", ";
    words += message("'", word, "'");
  }
  throw py::value_error(message(operation_, ": ", option, " is ", words, ", not '", given, "'"));
}

}  // namespace quorem::python
