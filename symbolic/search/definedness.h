#pragma once

#include "quorem/symbolic/formula.h"

namespace quorem::symbolic {

/// Where Python evaluates the text of `formula` without dividing by zero. It skips the branch of an
/// `if` that is not taken, and the rest of an `and` or an `or` that is decided.
Predicate where_defined(const Formula& formula);

}  // namespace quorem::symbolic
