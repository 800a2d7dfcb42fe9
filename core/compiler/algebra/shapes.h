#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

// Rewrites that give a stored array the shape that suits its value or its readers.

namespace quorem::algebra {

/// Stores an array without the axes along which it is constant, as a padding mask that was expanded
/// over the queries is: `a[i, j] = f(j)` becomes `a[0, j] = f(j)`.
void drop_broadcast_axes(codegen::Pipeline& pipeline, const std::vector<bool>& kept);

/// Merges leading axes that every reader indexes by one loop, as when heads are folded into the
/// batch: `a[u // 4, u % 4, i, j]` becomes `a[0, u, i, j]`. Writer and readers can then share `u`.
void merge_batch_axes(codegen::Pipeline& pipeline, const std::vector<bool>& kept);

}  // namespace quorem::algebra
