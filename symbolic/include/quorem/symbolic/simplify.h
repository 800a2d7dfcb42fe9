#pragma once

#include "quorem/symbolic/index.h"
#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// Holds every value that `index` takes where `facts` hold.
Interval bounds(const Index& index, const Predicate& facts = {});

/// The normal form, in which equal parts look alike. It equals `index` wherever `facts` hold. For
/// the fewest operators, simplify a Formula.
Index simplify(const Index& index, const Predicate& facts = {});

/// A predicate that agrees with `predicate` wherever `facts` hold.
Predicate simplify(const Predicate& predicate, const Predicate& facts = {});

}  // namespace quorem::symbolic
