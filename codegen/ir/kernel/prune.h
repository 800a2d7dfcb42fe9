#pragma once

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// Dead-code elimination: removes the instructions, loop-carried values and memories that no store
/// depends on. Every value's id is less than `value_count`.
void prune(Block& body, std::vector<Memory>& memories, int value_count);

}  // namespace quorem::codegen
