#pragma once

#include "python/bindings/bindings.h"

namespace quorem::python {

void bind_address_trace(py::module_& module);

}  // namespace quorem::python
