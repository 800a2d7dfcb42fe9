#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// What a search of every point found.
struct Enumeration {
  /// A point where the facts hold and the index is negative. With none, it is never negative.
  std::optional<Substitution> counterexample;
};

/// Decides whether `index` is ever negative where `facts` are not, by evaluating it. Quotients by
/// constants repeat, so one period of each variable is enough. Nothing if that is still more than
/// `most_points`, or if the expressions cannot be tabulated.
std::optional<Enumeration> enumerate(const Index& index, std::span<const Index> facts,
                                     int64_t most_points);

}  // namespace quorem::symbolic
