#pragma once

#include <pybind11/pybind11.h>

namespace quorem::python {

// Each adds its submodule.
void bind_fft(pybind11::module_& module);
void bind_linalg(pybind11::module_& module);

}  // namespace quorem::python
