#pragma once

#include <functional>
#include <span>

#include "quorem/symbolic/trace.h"

/// The rules and the bounds take each divisor to be positive, as those of shapes are. These check
/// that for expressions that come from elsewhere.
namespace quorem::symbolic {

/// That each divisor in `expressions`, and in the bounds of their variables, is at least 1.
Predicate positive_divisors(std::span<const Expression> expressions);

/// Whether `index >= 1` is certain wherever `facts` hold.
using PositivityTest = std::function<bool(const Index& index, const Predicate& facts)>;

/// Throws std::invalid_argument unless `is_positive` holds for each divisor in `expressions` and
/// `facts`. It is given only indices and facts whose own divisors have passed.
void require_positive_divisors(std::span<const Expression> expressions, const Predicate& facts,
                               const PositivityTest& is_positive);

}  // namespace quorem::symbolic
