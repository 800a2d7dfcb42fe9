#pragma once

#include <span>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// Whether `index >= 0` wherever no fact is negative, by a case analysis of each min, max, select
/// and signed quotient. Bounds alone do not see that `max(n - 1, 0)` is at least `max(n - 2, 0)`.
/// The number of cases is capped.
bool never_negative(const Index& index, std::span<const Index> facts = {});

/// Whether the same analysis proves the two equal.
bool always_equal(const Index& left, const Index& right);

}  // namespace quorem::symbolic
