#pragma once

#include <pybind11/pybind11.h>

namespace quorem::python {

/// Makes the Python class that a C++ `Error` is raised as, which users import from `home`.
template <class Error>
pybind11::object bind_error(pybind11::module_& module, const char* home, const char* name,
                            PyObject* base, const char* doc) {
  pybind11::object type = pybind11::register_local_exception<Error>(module, name, base);
  type.attr("__module__") = home;
  type.attr("__doc__") = doc;
  return type;
}

}  // namespace quorem::python
