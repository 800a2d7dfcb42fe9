#pragma once

#include "codegen/ir/stage/stage.h"

// Stages that compute a batch of matrices in scratch, and reduce them along their rows and their
// columns, as attention's backward pass does.

namespace quorem::codegen {

/// Whether the first definition has two loops of its own, and the last reduces one of those very
/// loops. Every definition then has the same two, or is a result that reduces one of them.
bool reduces_matrices(const Stage& stage);

bool reduces_side(const Definition& result, const Index& side);

/// The results that reduce `side`, and the matrices that they need.
Stage results_along(const Stage& stage, const Index& side);

}  // namespace quorem::codegen
