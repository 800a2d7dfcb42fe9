#pragma once

#include <cstdint>
#include <optional>

#include "codegen/schedule/common/workspace.h"

// Fused kernels on the CPU, such as softmax, layer norm and attention. A stage's definitions run in
// turn on one row or one tile of rows, with intermediates in scratch. The tiled loop is innermost
// there, so that a tile's reductions need no shuffles.

namespace quorem::codegen {

double work(const Stage& stage);

/// Whether the stage's scratch fits, it leaves work for every thread, and no contraction loses its
/// reuse. Its accesses must be flat.
bool fits_one_kernel(Pipeline& pipeline, const Stage& stage, const Target& target);

/// The stage's accesses must be flat.
void write_fused_kernel(Workspace& workspace, Stage stage);

}  // namespace quorem::codegen
