#include "python/bindings/jit/guards.h"

#include <pybind11/native_enum.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <optional>
#include <string_view>

#include "absl/hash/hash.h"
#include "core/transforms/jit/trace.h"
#include "python/bindings/arguments.h"

namespace quorem::python {

struct TensorGuard {
  runtime::TensorType type;
  /// The one node that will do, if the trace depends on its values.
  std::optional<std::weak_ptr<graph::Node>> node;
};

namespace {

using Access = Guards::Access;
using Test = Guards::Test;

/// The sentinel that a guard fetches for an absent value. The module owns it.
py::handle missing;

py::object or_missing(PyObject* borrowed) {
  if (borrowed == nullptr) PyErr_Clear();
  return py::reinterpret_borrow<py::object>(borrowed != nullptr ? borrowed : missing);
}

/// An Exception means that the value is absent. Other errors, such as KeyboardInterrupt, propagate.
py::object owned_or_missing(PyObject* owned) {
  if (owned != nullptr) return py::reinterpret_steal<py::object>(owned);
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw py::error_already_set();
  return or_missing(nullptr);
}

/// An object's own attributes, with no descriptor or class in between.
py::object attributes_of(py::handle object) {
  if (PyModule_Check(object.ptr())) return or_missing(PyModule_GetDict(object.ptr()));
  if (PyType_Check(object.ptr())) {
    return or_missing(reinterpret_cast<PyTypeObject*>(object.ptr())->tp_dict);
  }
  static PyObject* const kName = PyUnicode_InternFromString("__dict__");
  return owned_or_missing(PyObject_GetAttr(object.ptr(), kName));
}

py::object item_of(py::handle container, py::handle key) {
  PyObject* const object = container.ptr();
  if (PyDict_Check(object)) return or_missing(PyDict_GetItem(object, key.ptr()));
  if (PyList_Check(object)) return or_missing(PyList_GetItem(object, PyLong_AsSsize_t(key.ptr())));
  return or_missing(PyTuple_Check(object) ? PyTuple_GetItem(object, PyLong_AsSsize_t(key.ptr()))
                                          : nullptr);
}

py::object fetch(py::handle parent, Access access, py::handle key) {
  switch (access) {
    case Access::Constant:
      return py::reinterpret_borrow<py::object>(key);
    case Access::Argument:
    case Access::Item:
      return item_of(parent, key);
    case Access::Attribute:
      return item_of(attributes_of(parent), key);
    case Access::Names:
      return owned_or_missing(PySequence_Tuple(attributes_of(parent).ptr()));
    case Access::Count:
      return py::int_(py::len(attributes_of(parent)));
    case Access::Slot:
      return owned_or_missing(Py_TYPE(key.ptr())->tp_descr_get(key.ptr(), parent.ptr(), nullptr));
    case Access::Cell:
      return or_missing(PyCell_GET(item_of(PyFunction_GET_CLOSURE(parent.ptr()), key).ptr()));
    case Access::Call:
      return owned_or_missing(PyObject_CallOneArg(key.ptr(), parent.ptr()));
  }
  return {};
}

/// Stricter than `==`, by which 2 is 2.0, and 0.0 is -0.0.
bool is_identical(py::handle first, py::handle second) {
  PyObject* const one = first.ptr();
  PyObject* const other = second.ptr();
  if (one == other) return true;
  if (Py_TYPE(one) != Py_TYPE(other)) return false;
  if (PyFloat_Check(one)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(one)) ==
           std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(other));
  }
  if (PyTuple_Check(one)) {
    const auto items = [](PyObject* tuple) {
      return std::span(PySequence_Fast_ITEMS(tuple), PyTuple_GET_SIZE(tuple));
    };
    return std::ranges::equal(items(one), items(other), &is_identical);
  }
  if (!owned_or_missing(PyObject_RichCompare(one, other, Py_EQ)).equal(py::bool_(true)))
    return false;
  return PyLong_Check(one) || PyUnicode_Check(one) || PyBytes_Check(one) ||
         py::repr(first).equal(py::repr(second));
}

/// Null if it is gone. Only for comparing.
PyObject* referent(py::handle reference) {
  PyObject* const object = reinterpret_cast<PyWeakReference*>(reference.ptr())->wr_object;
  return object == Py_None ? nullptr : object;
}

/// For each tensor, its guard, whether a replay takes it as an input, and whether the trace can
/// serve again.
py::list guard_tensors(py::handle captured) {
  const std::vector<Tensor> tensors = Arguments("jit").tensors(captured);
  const std::vector<runtime::Capture> kinds = runtime::classify_captures(tensors);
  py::list found;
  for (size_t k = 0; k < tensors.size(); ++k) {
    TensorGuard guard{runtime::TensorType(tensors[k])};
    if (kinds[k] != runtime::Capture::Input) guard.node = tensors[k].node();
    found.append(py::make_tuple(std::move(guard), kinds[k] == runtime::Capture::Input,
                                kinds[k] != runtime::Capture::Volatile));
  }
  return found;
}

}  // namespace

Guards::Guards(py::handle guards) {
  for (const py::handle item : guards) {
    const auto fields = py::reinterpret_borrow<py::tuple>(item);
    const auto test = fields[3].cast<Test>();
    guards_.push_back({fields[0].cast<int>(), fields[1].cast<Access>(), fields[2].ptr(), test,
                       fields[4].ptr(),
                       test == Test::Tensor ? fields[4].cast<const TensorGuard*>() : nullptr});
  }
}

bool Guards::passes(const Guard& guard, py::handle value, const Values& values) const {
  switch (guard.test) {
    case Test::Is:
      return value.is(guard.expected);
    case Test::Refers:
      return value.ptr() == referent(guard.expected);
    case Test::Equal:
      return is_identical(value, guard.expected);
    case Test::Digest:
      has_old_data_ = !is_identical(value, guard.expected);
      return !has_old_data_;
    case Test::Type:
      return py::type::handle_of(value).is(guard.expected);
    case Test::Code:
      return PyFunction_Check(value.ptr()) &&
             guard.expected.ptr() == PyFunction_GET_CODE(value.ptr());
    case Test::Same:
      return value.is(values[PyLong_AsSsize_t(guard.expected.ptr())]);
    case Test::Tensor:
      const Tensor* tensor = as_tensor(value);
      if (tensor == nullptr || !guard.tensor->type.matches(*tensor)) return false;
      if (!guard.tensor->node) return true;
      has_old_data_ = guard.tensor->node->lock() != tensor->node() || tensor->node()->is_volatile();
      return !has_old_data_;
  }
  return false;
}

bool Guards::hold(py::handle arguments, Values& values) const {
  values.clear();
  for (const Guard& guard : guards_) {
    const py::handle parent = guard.parent < 0 ? arguments : py::handle(values[guard.parent]);
    values.push_back(fetch(parent, guard.access, guard.key));
    if (!passes(guard, values.back(), values)) return false;
  }
  return true;
}

bool Guards::is_stale() const {
  return has_old_data_ || std::ranges::any_of(guards_, [](const Guard& guard) {
           return guard.test == Test::Refers && referent(guard.expected) == nullptr;
         });
}

void bind_guards(py::module_& module) {
  module.attr("_MISSING") = py::module_::import("builtins").attr("object")();
  missing = module.attr("_MISSING").ptr();
  py::native_enum<Access>(module, "_Access", "enum.Enum")
      .value("ARGUMENT", Access::Argument)
      .value("CONSTANT", Access::Constant)
      .value("ITEM", Access::Item)
      .value("ATTRIBUTE", Access::Attribute)
      .value("NAMES", Access::Names)
      .value("COUNT", Access::Count)
      .value("SLOT", Access::Slot)
      .value("CELL", Access::Cell)
      .value("CALL", Access::Call)
      .finalize();
  py::native_enum<Test>(module, "_Test", "enum.Enum")
      .value("IS", Test::Is)
      .value("REFERS", Test::Refers)
      .value("EQUAL", Test::Equal)
      .value("DIGEST", Test::Digest)
      .value("TYPE", Test::Type)
      .value("CODE", Test::Code)
      .value("SAME", Test::Same)
      .value("TENSOR", Test::Tensor)
      .finalize();
  const py::class_<TensorGuard> opaque(module, "_TensorGuard");
  // In a tuple, since a binding that returns NotImplemented is taken to refuse its arguments.
  module.def("_fetch", [](py::handle parent, Access access, py::handle key) {
    return py::make_tuple(fetch(parent, access, key));
  });
  module.def("_is_identical", &is_identical);
  module.def("_guard_tensors", &guard_tensors);
  module.def("_digest", [](const py::buffer& contiguous) {
    const py::buffer_info view = contiguous.request();
    return absl::HashOf(
        std::string_view(static_cast<const char*>(view.ptr), view.size * view.itemsize));
  });
}

}  // namespace quorem::python
