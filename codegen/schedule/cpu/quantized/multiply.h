#pragma once

#include <optional>

#include "codegen/schedule/cpu/quantized/activations.h"

// Quantised GEMV and GEMM on the CPU. Both read the packed Activations.

namespace quorem::codegen {

/// GEMV, for a product with no loop of tokens, which memory bandwidth bounds. Each lane goes
/// through many consecutive rows, so that the hardware prefetcher sees sequential streams.
///
/// A task's results lie far apart, so any epilogue is returned, to run as a kernel of its own.
std::optional<Definition> write_vector_product(Workspace& workspace, const BlockProduct& product,
                                               const Activations& activations);

/// GEMM. The weights are read once for each tile of tokens: a span of some rows is unpacked, and
/// stays in registers while it multiplies every token of the tile.
void write_matrix_product(Workspace& workspace, const BlockProduct& product,
                          const Activations& activations);

}  // namespace quorem::codegen
