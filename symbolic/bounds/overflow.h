#pragma once

#include <cstdint>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// Whether every partial sum in `index`, in any order of adding, stays below `limit` in size.
bool stays_below(const Index& index, int64_t limit);

/// Rewriting scales terms up. A kernel that could compute `before` must be able to compute `after`.
inline bool stays_computable(const Index& before, const Index& after) {
  constexpr int64_t kLimit = INT64_MAX;
  return stays_below(after, kLimit) || !stays_below(before, kLimit);
}

}  // namespace quorem::symbolic
