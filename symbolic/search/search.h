#pragma once

#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// The form of `expression` with the fewest divisions when written, and then the fewest operators,
/// among those that a search finds with no more of either than `limit`. If there is none, it is
/// `expression` itself. The listeners hear the steps. The text of the result divides by zero
/// nowhere that `defined` holds.
Expression minimize(const Expression& expression, Complexity limit, const Predicate& facts,
                    const Predicate& defined = Predicate::never());

}  // namespace quorem::symbolic
