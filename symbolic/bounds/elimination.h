#pragma once

#include <optional>

#include "symbolic/bounds/domain.h"

namespace quorem::symbolic {

/// An upper bound of `form` over `domain`, or `kUnbounded`, by a bounded Fourier-Motzkin
/// elimination.
///
/// It eliminates the deepest atom, by its range or by adding a multiple of an inequality that holds
/// it, and keeps the best of the choices. So `x - 4*(x // 4)` is at most 3, where intervals would
/// treat its two terms as independent. The work for one form is capped. Relations whose bits are
/// set in `unusable` are left out.
int64_t maximize(BoundsContext& domain, const Linear& form, uint64_t unusable);

/// A polynomial that a quotient by a symbolic size never exceeds: `n - 1` for `i // m` if
/// `i < n*m`.
std::optional<Index> quotient_ceiling(const IndexNode* quotient);

}  // namespace quorem::symbolic
