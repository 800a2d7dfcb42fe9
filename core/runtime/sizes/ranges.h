#pragma once

#include "core/runtime/sizes/formulas.h"

namespace quorem::runtime {

/// Narrows the ranges of the variables until no size can fall below 1 and no slice can leave its
/// axis, as `table[:n]` bounds `n`. The values in `example` stay in range. Returns false if that
/// leaves some variable a single value.
bool narrow_ranges(Formulas& formulas, const graph::Program& skeleton, const Numbers& example);

}  // namespace quorem::runtime
