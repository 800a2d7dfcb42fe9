#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "quorem/symbolic/predicate.h"
#include "symbolic/expression/node.h"

// Boolean algebra on conditions. An index `x` stands for `x >= 0`, so a minimum is an `and` and a
// maximum an `or`.

namespace quorem::symbolic {

enum class Junction : uint8_t { All, Any };

inline Junction other_junction(Junction junction) {
  return junction == Junction::All ? Junction::Any : Junction::All;
}

/// The condition that holds where `condition` does not.
inline Index opposite(const Index& condition) { return -1 - condition; }

/// Constant conditions are decided here, as 0 or -1.
Index join(Junction junction, const Index& left, const Index& right);
Index join(Junction junction, std::span<const Index> conditions);

/// The two conditions that `condition` joins, if a term of it is an extremum of the right kind and
/// sign: `r + min(x, y)` is `r + x` and `r + y`.
std::optional<std::pair<Index, Index>> split(Junction junction, const Index& condition);

/// The conditions that `condition` joins, at any depth, or else itself. Only a sum with one
/// extremum is split, so that there are no more parts than it has leaves.
std::vector<Index> joined_parts(Junction junction, const Index& condition);

/// One condition for all of a predicate's. An index is returned as it is.
Index folded(const Predicate& predicate);
Index folded(const Expression& expression);
/// The other way round: each operand of a bare minimum becomes a condition.
Predicate unfolded(const Index& condition);

/// The terms that have the same coefficient in both, without a constant.
Index common_terms(const Index& left, const Index& right);

}  // namespace quorem::symbolic
