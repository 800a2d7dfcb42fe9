#pragma once

#include <pybind11/pybind11.h>

#include "absl/functional/function_ref.h"

namespace quorem::python {

/// Has long work on the main thread run Python's signal handlers, and stop if one raises.
void provide_interruption();

/// Calls `run`, which consumes a jitted function's donated arguments, and returns what `hand_over`
/// makes of its results. What a signal handler raises after `run` is held back until the caller has
/// stored them, so `hand_over` may be called twice.
pybind11::object call_without_loss(absl::FunctionRef<void()> run,
                                   absl::FunctionRef<pybind11::object()> hand_over);

}  // namespace quorem::python
