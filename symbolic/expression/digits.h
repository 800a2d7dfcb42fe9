#pragma once

#include <optional>

#include "symbolic/expression/linear.h"

namespace quorem::symbolic {

/// A quotient seen as a quotient of a finer one: `x // 12` as `(x // 4) // 3`.
struct Nesting {
  /// Holds the finer quotient with a coefficient of 1 or -1.
  Linear numerator;
  int64_t divisor = 1;
};

/// `coarse` in terms of `fine`, if both are quotients by constants and that holds by algebra alone.
std::optional<Nesting> nest(const IndexNode* coarse, const IndexNode* fine);

/// `coarse` in terms of the coarsest quotient in `others` that allows it.
std::optional<Nesting> nest_in_any(const IndexNode* coarse, std::span<const Addend> others);

}  // namespace quorem::symbolic
