#pragma once

#include <string>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/passes/block_product.h"

// Quantised GEMV and GEMM on the GPU. Blocks have odd sizes and alignments, so a workgroup copies
// them to shared memory as they are, in coalesced 16-byte loads, and unpacks them from there.

namespace quorem::codegen::gpu {

bool suits_dots(const BlockProduct& product, const Target& target);

Kernel write_dots(Pipeline& pipeline, const BlockProduct& product, const Target& target,
                  const std::string& name);

}  // namespace quorem::codegen::gpu
