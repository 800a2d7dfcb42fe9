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

/// Whether vectors each pick a matrix, as tokens pick experts, and may outnumber the matrices.
bool repeats_matrices(const BlockProduct& product);

/// A grouped GEMM, for such a product: each matrix is read once, for all the vectors that pick it.
/// They need no sorting or padding. Any epilogue is returned.
std::optional<Definition> write_grouped_product(Workspace& workspace, const BlockProduct& product,
                                                const Activations& activations);

/// GEMM. The weights are read once for each tile of tokens.
void write_matrix_product(Workspace& workspace, const BlockProduct& product,
                          const Activations& activations);

}  // namespace quorem::codegen
