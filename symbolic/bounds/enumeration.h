#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

/// The facts that are tied to `index` through shared variables, and then `index`.
std::vector<Index> related_conditions(const Index& index, std::span<const Index> facts);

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

/// Whether enumeration shows that `conditions` never all hold. A variable may have any range, or
/// none, if the conditions that matter are periodic in it.
bool is_refuted_by_enumeration(std::span<const Index> conditions, int64_t most_points);

}  // namespace quorem::symbolic
