#pragma once

#include "codegen/schedule/quantized/activations.h"

namespace quorem::codegen {

/// Writes the kernel of a product whose activations have been copied.
///
/// The weights are read once for each tile of tokens. A span of a register's worth of rows is
/// unpacked, and stays in registers while every token of the tile passes by.
void write_block_product(Workspace& workspace, const BlockProduct& product,
                         const Activations& activations);

}  // namespace quorem::codegen
