#pragma once

#include <optional>

#include "codegen/schedule/cpu/quantized/activations.h"

// The kernels of a product whose activations have been copied.

namespace quorem::codegen {

/// For a product with no loop of tokens, which runs as fast as memory does. Each lane goes through
/// a long run of rows, so that the hardware sees streams that it can follow.
///
/// The results of a task lie far apart, so what else the definition does to them is left to the
/// definition that this returns.
std::optional<Definition> write_vector_product(Workspace& workspace, const BlockProduct& product,
                                               const Activations& activations);

/// The weights are read once for each tile of tokens. A span of some rows is unpacked, and stays in
/// registers while every token of the tile passes by.
void write_matrix_product(Workspace& workspace, const BlockProduct& product,
                          const Activations& activations);

}  // namespace quorem::codegen
