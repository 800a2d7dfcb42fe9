#pragma once

#include <string>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/passes/block_product.h"

// A block product of a few tokens in Q8_0. A team shares out the blocks of one row, and multiplies
// their bytes four at a time.

namespace quorem::codegen::gpu {

/// Each token reads the weights again, so more of them are better off in a contraction.
bool suits_dots(const BlockProduct& product, const Target& target);

Kernel write_dots(Pipeline& pipeline, const BlockProduct& product, const Target& target,
                  const std::string& name);

}  // namespace quorem::codegen::gpu
