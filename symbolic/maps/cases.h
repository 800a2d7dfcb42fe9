#pragma once

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// Whether bounds prove `index >= 0`, with a case split on each min and max if need be. Sizes need
/// that: bounds alone do not see that `max(n - 1, 0)` is at least `max(n - 2, 0)`.
bool never_negative(const Index& index);

/// Whether the same case splits prove the two equal.
bool always_equal(const Index& left, const Index& right);

}  // namespace quorem::symbolic
