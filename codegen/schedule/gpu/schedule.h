#pragma once

#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"

// The GPU's scheduler: the functions of codegen/schedule/schedule.h, for compute shaders.

namespace quorem::codegen::gpu {

std::vector<Kernel> schedule(Pipeline& pipeline, const Stage& stage, const Target& target);

// The stage's accesses must be flat.
bool can_stream(Pipeline& pipeline, const Stage& stage, const Target& target);
bool is_worth_fusing(const Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen::gpu
