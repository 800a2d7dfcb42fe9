#pragma once

#include <functional>
#include <span>

#include "quorem/symbolic/trace.h"

/// The rules and the bounds take the divisor of each `Quotient` to be positive, as those of shapes
/// are. These see to that for expressions that come from elsewhere.
namespace quorem::symbolic {

class BoundsContext;

/// Whether `after` has a divisor that `before` lacks, and that may not be positive in `domain`.
bool brings_doubtful_divisor(const Expression& before, const Expression& after,
                             BoundsContext& domain);

/// `expression` as its text would be read: a quotient becomes a signed one, unless its variables'
/// own bounds keep the divisor positive.
Expression with_signed_divisors(const Expression& expression);

/// That each divisor in `expressions`, and in the bounds of their variables, is at least 1.
Predicate positive_divisors(std::span<const Expression> expressions);

/// Whether `index >= 1` is certain wherever `facts` hold.
using PositivityTest = std::function<bool(const Index& index, const Predicate& facts)>;

/// Throws std::invalid_argument unless `is_positive` holds for each divisor in `expressions` and
/// `facts`. It is given only indices and facts whose own divisors have passed.
void require_positive_divisors(std::span<const Expression> expressions, const Predicate& facts,
                               const PositivityTest& is_positive);

}  // namespace quorem::symbolic
