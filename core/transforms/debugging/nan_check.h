#pragma once

#include "core/runtime/observer.h"

// The run checks of `debug_nans`. Each takes the program op by op, and its loops step by step, and
// throws FloatingPointError if a value that the user's code was given has an element to blame.

namespace quorem::debugging {

void refuse_nans(const planning::Run& run);
void refuse_non_finite(const planning::Run& run);

}  // namespace quorem::debugging
