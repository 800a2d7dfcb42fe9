#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/ir/origin.h"
#include "python/bindings/bindings.h"
#include "python/bindings/debugging.h"

namespace quorem::python {
namespace {

using py::detail::function_record;

/// Null for anything but a function that pybind11 made.
function_record* record_of(py::handle object) {
  PyObject* const owner =
      PyCFunction_Check(object.ptr()) ? PyCFunction_GET_SELF(object.ptr()) : nullptr;
  return owner == nullptr ? nullptr : py::detail::function_record_ptr_from_PyObject(owner);
}

std::vector<std::string>& stubs_of(const function_record* function) {
  static absl::flat_hash_map<const function_record*, std::vector<std::string>> stubs;
  return stubs[function];
}

/// pybind11's signature, which has the types, and then the text of each `Stub`.
py::typing::List<py::str> typed_signatures(py::handle object) {
  py::typing::List<py::str> texts;
  if (const function_record* function = record_of(object)) {
    texts.append(py::str(function->signature));
    for (const std::string& text : stubs_of(function)) texts.append(text);
  }
  return texts;
}

std::string parameters_of(const function_record& function) {
  const size_t count = function.nargs - (function.has_args ? 1 : 0) - (function.has_kwargs ? 1 : 0);
  // Arguments that have no names can only be passed by position.
  const size_t unnamed = function.args.size() < count ? count : function.nargs_pos_only;
  std::vector<std::string> parts;
  for (size_t k = 0; k <= count; ++k) {
    if (k == unnamed && k > 0) parts.emplace_back("/");
    if (k == function.nargs_pos && function.has_args) parts.emplace_back("*args");
    if (k == count) break;
    if (k == function.nargs_pos && !function.has_args) parts.emplace_back("*");
    if (k >= function.args.size()) {
      parts.push_back(k == 0 && function.is_method ? "self" : absl::StrCat("arg", k));
      continue;
    }
    const py::detail::argument_record& argument = function.args[k];
    parts.push_back(argument.value ? absl::StrCat(argument.name, "=", argument.descr)
                                   : argument.name);
  }
  if (function.has_kwargs) parts.emplace_back("**kwargs");
  return absl::StrJoin(parts, ", ");
}

/// pybind11's dispatcher, which all its functions share.
using Dispatcher = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);
Dispatcher dispatcher = nullptr;

/// Hands a call that failed to `quorem._aliases.calls`, which reads it as NumPy or PyTorch would.
/// `error` is the TypeError that the function raised, or None if the call did not fit its
/// signature.
py::object translate_call(PyObject* self, PyObject* const* values, Py_ssize_t count,
                          PyObject* keywords, const py::object& error) {
  const function_record& function = *py::detail::function_record_ptr_from_PyObject(self);
  py::tuple args(count);
  for (Py_ssize_t k = 0; k < count; ++k) args[k] = py::handle(values[k]);
  py::dict kwargs;
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    kwargs[py::handle(PyTuple_GET_ITEM(keywords, k))] = py::handle(values[count + k]);
  }
  // Never freed, since the interpreter may end first. The GIL guards it.
  static py::handle translate;
  if (!translate)
    translate =
        py::object(py::module_::import("quorem._aliases.calls").attr("translate")).release();
  return translate(function.scope, function.name, args, kwargs, error);
}

PyObject* dispatch(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  const char* const name = py::detail::function_record_ptr_from_PyObject(self)->name;
  // A private function is no op, and may open a scope that outlasts it.
  const bool is_public = name[0] != '_';
  std::optional<graph::OriginScope> scope;
  if (is_public) scope.emplace(name);
  PyObject* const result = dispatcher(self, values, count, keywords);
  const bool is_refused =
      result == nullptr && is_public && PyErr_ExceptionMatches(PyExc_TypeError) != 0;
  if (result != Py_NotImplemented && !is_refused) return result;
  Py_XDECREF(result);
  try {
    const py::object error = is_refused ? py::error_already_set().value() : py::object(py::none());
    PyErr_Clear();
    py::object translated = translate_call(self, values, count, keywords, error);
    note_results(translated);
    return translated.release().ptr();
  } catch (...) {
    py::detail::try_translate_exceptions();
  }
  return nullptr;
}

/// pybind11's error for a call that does not fit prints the arguments, which computes every tensor
/// among them. For an operator it only returns NotImplemented, so each function is marked as one.
void shorten_errors(function_record& function) {
  const std::string_view name = function.name;
  const bool may_decline = name.starts_with("__") && !function.is_constructor &&
                           !name.starts_with("__array") && !name.starts_with("__dlpack");
  // NumPy's functions may return NotImplemented themselves.
  if (may_decline || name == "__array_function__" || name == "__array_ufunc__") return;
  if (function.def->ml_flags != (METH_FASTCALL | METH_KEYWORDS)) return;
  function.is_operator = true;
  using Untyped = void (*)();
  dispatcher = reinterpret_cast<Dispatcher>(reinterpret_cast<Untyped>(function.def->ml_meth));
  function.def->ml_meth = reinterpret_cast<PyCFunction>(reinterpret_cast<Untyped>(&dispatch));
}

/// CPython reads a built-in's signature from the start of its docstring, where pybind11 puts none
/// that it can parse.
void publish(function_record& function) {
  shorten_errors(function);
  const char*& doc = function.def->ml_doc;
  const std::string text = absl::StrCat(function.name, "(", parameters_of(function), ")\n--\n\n",
                                        doc == nullptr ? "" : doc);
  std::free(const_cast<char*>(doc));
  doc = strdup(text.c_str());
}

void document(py::handle object, absl::flat_hash_set<PyObject*>& seen) {
  object = py::detail::get_function(object);
  if (!seen.insert(object.ptr()).second) return;
  function_record* const function = record_of(object);
  if (function != nullptr && function->next == nullptr) publish(*function);
  if (!PyType_Check(object.ptr()) && !PyModule_Check(object.ptr())) return;
  for (const py::handle member : object.attr("__dict__").attr("values")()) document(member, seen);
}

}  // namespace

void add_stub(const function_record* function, const Stub& stub) {
  stubs_of(function).push_back(stub.text);
}

void publish_signatures(py::module_& module) {
  module.def("_typed_signatures", &typed_signatures);
  absl::flat_hash_set<PyObject*> seen;
  document(module, seen);
}

}  // namespace quorem::python
