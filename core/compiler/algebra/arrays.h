#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

// Reading through the arrays of a pipeline whose stages have one definition each.

namespace quorem::algebra {

/// For each array, whether a rewrite may change how it is stored: it is not `kept`, and one
/// definition computes it, element by element, with a loop for each axis.
std::vector<bool> find_rewritable(const codegen::Pipeline& pipeline, const std::vector<bool>& kept);

/// Gives the loops of such a definition the values at which it writes what `load` reads.
symbolic::Substitution loops_at(const codegen::Definition& definition,
                                const codegen::ExpressionNode& load);

/// How many values `expression` takes as the loops of `pipeline` that it uses run.
double count_values(const codegen::Pipeline& pipeline, codegen::Expression expression);

}  // namespace quorem::algebra
