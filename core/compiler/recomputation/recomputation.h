#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"

// Rematerialisation of the matrices that follow from a shallow contraction, as FlashAttention's
// backward pass recomputes the scores. Where several reductions read such matrices, as a gradient's
// do, those that are independent become one stage, which computes the matrices again in scratch.

namespace quorem::recomputation {

/// Each stage has one definition before. Sets `kept` for more arrays, and returns for each array
/// whether it is a *saved statistic* of a matrix's rows, as their maximum is. That belongs in the
/// kernel of its first reader, although later stages read it too.
std::vector<bool> recompute_matrices(codegen::Pipeline& pipeline, std::vector<bool>& kept,
                                     const codegen::Target& target);

}  // namespace quorem::recomputation
