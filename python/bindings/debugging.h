#pragma once

#include "quorem/tensor.h"

namespace quorem::python {

/// Notes that the user's code is about to be given `x`, if origins are being noted. Under
/// `debug_nans` this also computes it, so that the error comes from the op's own line.
void note_result(const Tensor& x);

}  // namespace quorem::python
