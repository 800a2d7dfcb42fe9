#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "python/bindings/bindings.h"

namespace quorem::python {
namespace {

using py::detail::function_record;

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

/// CPython reads a built-in's signature from the start of its docstring, where pybind11 puts none
/// that it can parse.
void publish(py::handle builtin) {
  PyObject* const owner = PyCFunction_GET_SELF(builtin.ptr());
  const function_record* function =
      owner == nullptr ? nullptr : py::detail::function_record_ptr_from_PyObject(owner);
  if (function == nullptr || function->next != nullptr) return;
  const char*& doc = function->def->ml_doc;
  const std::string text = absl::StrCat(function->name, "(", parameters_of(*function), ")\n--\n\n",
                                        doc == nullptr ? "" : doc);
  std::free(const_cast<char*>(doc));
  doc = strdup(text.c_str());
}

void document(py::handle object, absl::flat_hash_set<PyObject*>& seen) {
  object = py::detail::get_function(object);
  if (!seen.insert(object.ptr()).second) return;
  if (PyCFunction_Check(object.ptr())) publish(object);
  if (!PyType_Check(object.ptr()) && !PyModule_Check(object.ptr())) return;
  for (const py::handle member : object.attr("__dict__").attr("values")()) document(member, seen);
}

}  // namespace

void publish_signatures(py::module_& module) {
  absl::flat_hash_set<PyObject*> seen;
  document(module, seen);
}

}  // namespace quorem::python
