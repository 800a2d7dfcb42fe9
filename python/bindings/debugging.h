#pragma once

#include <pybind11/pybind11.h>

#include "quorem/tensor.h"

namespace quorem::python {

/// Notes that the user's code is about to be given `x`, if origins are being noted. Under
/// `debug_nans` this also computes it, so that the error comes from the op's own line.
void note_result(const Tensor& x);
/// The same for what an alias gives: a tensor, a tuple of them, or anything else.
void note_results(pybind11::handle result);

}  // namespace quorem::python
