#pragma once

#include <cstdint>
#include <optional>

#include "codegen/schedule/common/workspace.h"

// Stages of several definitions. They take turns on one row, or on one tile of rows; the tiled loop
// is innermost in scratch, so that reductions across a tile need no shuffles.

namespace quorem::codegen {

/// Whether the stage's scratch fits, it leaves work for every thread, and no contraction loses its
/// reuse. Its accesses must be flat.
bool fits_one_kernel(Pipeline& pipeline, const Stage& stage, const Target& target);

/// The stage's accesses must be flat.
void write_fused_kernel(Workspace& workspace, Stage stage);

}  // namespace quorem::codegen
