#pragma once

#include <string>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/passes/block_product.h"

// Quantised GEMV on the GPU, for a few tokens in Q8_0. A team of invocations divides the blocks of
// one row, and multiplies them with 4-way int8 dot products.

namespace quorem::codegen::gpu {

/// Each token reads the weights again, so with more tokens the tiled GEMM is faster.
bool suits_dots(const BlockProduct& product, const Target& target);

Kernel write_dots(Pipeline& pipeline, const BlockProduct& product, const Target& target,
                  const std::string& name);

}  // namespace quorem::codegen::gpu
