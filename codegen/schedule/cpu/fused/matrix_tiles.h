#pragma once

#include <vector>

#include "codegen/schedule/common/matrix_stages.h"
#include "codegen/schedule/common/workspace.h"

// The CPU's kernel for a stage that `reduces_matrices`. It holds one tile of each matrix at a time,
// and adds its share to every result.

namespace quorem::codegen {

/// The stage itself, if its batch gives each thread enough. Otherwise one stage for the results of
/// each side, whose tasks can be tiles of the other. Both ways give the same bits.
std::vector<Stage> split_for_threads(const Stage& stage, const Target& target);

/// The stage's accesses must be flat.
void write_matrix_tiles(Workspace& workspace, const Stage& stage);

}  // namespace quorem::codegen
