#pragma once

#include <cstdint>
#include <optional>

#include "codegen/schedule/workspace.h"

// Stages of several definitions. They take turns on one row, or on one tile of rows; the tiled loop
// is innermost in scratch, so that reductions across a tile need no shuffles.

namespace quorem::codegen {

/// Whether the stage runs well as one kernel: its scratch fits, it leaves work for every thread,
/// and no contraction loses its reuse. Scratch arrays have only the axes that are not shared.
bool is_good_group(Pipeline& pipeline, const Stage& stage, const Target& target);

/// The stage's accesses must be flat.
void write_group(Workspace& workspace, Stage stage);

}  // namespace quorem::codegen
