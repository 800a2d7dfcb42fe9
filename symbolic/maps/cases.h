#pragma once

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// Whether bounds show it, if need be for each side of each min and max in turn. Sizes need that:
/// bounds alone do not see that `max(n - 1, 0)` is at least `max(n - 2, 0)`.
bool never_negative(const Index& index);

/// Likewise.
bool always_equal(const Index& left, const Index& right);

}  // namespace quorem::symbolic
