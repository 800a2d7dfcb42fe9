#pragma once

#include <pybind11/pybind11.h>

namespace quorem::python {

namespace py = pybind11;

// Each adds its part to the module. Types come before the functions that use them.
void bind_types(py::module_& module);
void bind_tensor(py::module_& module);
void bind_operators(py::module_& module);
void bind_manipulation(py::module_& module);
void bind_functions(py::module_& module);
void bind_indexing(py::module_& module);
void bind_nn(py::module_& module);
void bind_symbolic(py::module_& module);
void bind_inspection(py::module_& module);
void bind_roles(py::module_& module);
void bind_jit(py::module_& module);
void bind_gradients(py::module_& module);
void bind_viz(py::module_& module);
void bind_quantization(py::module_& module);
void bind_files(py::module_& module);
void bind_dlpack(py::module_& module);

/// Lets `inspect.signature` read every function of the module and its classes. Comes last.
void publish_signatures(py::module_& module);

/// Lets the core ask which line of the user's program is running.
void provide_source_lines();

}  // namespace quorem::python
