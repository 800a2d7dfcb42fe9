#pragma once

#include <optional>

#include "symbolic/expression/node.h"

// An index as a polynomial. A product atom is a monomial: its greatest factor is its second
// operand, and the product of the rest is its first.

namespace quorem::symbolic {

using Factors = absl::InlinedVector<const IndexNode*, 4>;

/// In ascending order. An atom that is no product is its own one factor.
Factors factors_of(const IndexNode* atom);

/// The product of `factors`, which is 1 if there are none.
Index monomial(Factors factors);

/// The product of two indices, neither of them constant, multiplied out.
Index multiply_out(const Index& left, const Index& right);

struct Division {
  Index quotient;
  Index rest;
};

/// Long division: `dividend = divisor*quotient + rest`, where the divisor's leading term divides
/// no term of the rest. The divisor is not constant.
Division divide_out(const Index& dividend, const Index& divisor);

/// `dividend / divisor`, if that is a polynomial. The divisor may be constant.
std::optional<Index> divide_exactly(const Index& dividend, const Index& divisor);

}  // namespace quorem::symbolic
