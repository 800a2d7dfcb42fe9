#pragma once

#include <span>
#include <vector>

#include "codegen/ir/stage/expression.h"

// A *selector* is a short loop that only picks a formula, as for the two parts of a complex number
// or the outputs of a butterfly. Schedules unroll it fully, so the formulas share their work.

namespace quorem::codegen {

/// The formula at the row-major position of `loops`, whose extents are constants.
Expression select_by(ExpressionPool& pool, std::span<const Index> loops,
                     std::span<const Expression> formulas);

/// The loops of a value that has the form which `select_by` gives, and no reduction.
std::vector<Index> selectors_of(Expression value);

}  // namespace quorem::codegen
