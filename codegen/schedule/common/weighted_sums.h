#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/ir/stage/expression.h"

// Rewrites that let a sum be taken a chunk at a time, although its terms use values that are known
// only once the row is over, as `softmax(s) @ v` uses the total of its weights. Each sum has one
// loop.

namespace quorem::codegen {

using ExpressionTest = std::function<bool(Expression)>;

/// A sum, and operations on its result that are the same for every term.
struct ScaledSum {
  /// Applies those operations to `total`.
  Expression of(ExpressionPool& pool, Expression total) const;

  Expression sum = nullptr;
  /// Innermost first: an operation, and which of its operands the total takes the place of.
  std::vector<std::pair<Expression, int>> scalings;
};

/// Takes what `is_late` out of a sum, by `sum(x * c) = sum(x) * c`, `sum(x / c) = sum(x) / c` and
/// `sum(where(c, x, 0)) = where(c, sum(x), 0)`, where `c` is the same for every term. Nothing if
/// some stays. These hold only where the sum has terms.
std::optional<ScaledSum> with_scalings_outside(ExpressionPool& pool, Expression sum,
                                               const ExpressionTest& is_late);

/// Whether `value` is `numerator / denominator`, by a division or by a reciprocal.
bool is_quotient(Expression value, Expression numerator, Expression denominator);

/// A softmax's probabilities are never infinite, and are NaN in whole rows. So a test for infinity
/// fails, and one for NaN gives the same with 0 in place of the `weight`.
Expression without_probability_tests(ExpressionPool& pool, Expression root, Expression weight,
                                     const ExpressionTest& is_probability);

/// Whether each term of `sum` is the load `weight`, times what does not read its array.
bool is_linear_in(Expression sum, Expression weight);

/// Where a reduction has a term, by Fourier-Motzkin elimination. Nothing unless its loop has the
/// coefficient 1 or -1 in each condition that uses it.
std::optional<Predicate> where_nonempty(Expression reduction);

}  // namespace quorem::codegen
