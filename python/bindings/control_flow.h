#pragma once

#include "python/bindings/bindings.h"

namespace quorem::python {

/// To be called before `target`, a Tensor object, is assigned to. A body runs once however often
/// its loop does, so one that assigns to a tensor from outside is refused when it returns.
void note_assignment_in_body(py::handle target);

}  // namespace quorem::python
