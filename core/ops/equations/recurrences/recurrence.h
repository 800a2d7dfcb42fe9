#pragma once

#include <span>
#include <vector>

#include "core/ops/equations/evaluator.h"

namespace quorem::equations {

/// The tensors that `statements` define piece by piece, in the order of their first statements.
/// They may read each other. `all` are the statements of the whole text, and `known` what they may
/// use.
std::vector<Tensor> evaluate_pieces(const Setting& setting, std::span<const Equation> statements,
                                    const Arguments& known, std::span<const Equation> all);

}  // namespace quorem::equations
