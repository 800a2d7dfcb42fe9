#pragma once

#include <pybind11/pybind11.h>

namespace quorem::python {

/// Adds a named tuple to the module, which keeps it alive.
inline pybind11::handle add_result_type(pybind11::module_& module, const char* name,
                                        const char* fields, const char* doc) {
  pybind11::object type =
      pybind11::module_::import("collections")
          .attr("namedtuple")(name, fields, pybind11::arg("module") = "quorem._core");
  type.attr("__doc__") = doc;
  module.attr(name) = type;
  return type;
}

}  // namespace quorem::python
