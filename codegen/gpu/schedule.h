#pragma once

#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/stage/stage.h"

// What codegen::schedule and codegen::is_good_group do for a GPU.

namespace quorem::codegen::gpu {

std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target);

/// The stage's accesses must be flat.
bool is_good_group(const Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen::gpu
