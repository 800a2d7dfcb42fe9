#pragma once

#include <vector>

#include "codegen/schedule/common/workspace.h"

// Stages that compute a batch of matrices in scratch, and reduce them along their rows and their
// columns, as attention's backward pass does. A kernel holds one tile of each matrix at a time, and
// adds its share to every result.

namespace quorem::codegen {

/// Whether the first definition has two loops of its own, and the last reduces one of those very
/// loops. Every definition then has the same two, or is a result that reduces one of them.
bool reduces_matrices(const Stage& stage);

/// The stage itself, if its batch gives each thread enough. Otherwise one stage for the results of
/// each side, whose tasks can be tiles of the other. Both ways give the same bits.
std::vector<Stage> split_for_threads(const Stage& stage, const Target& target);

/// The stage's accesses must be flat.
void write_matrix_tiles(Workspace& workspace, const Stage& stage);

}  // namespace quorem::codegen
