#pragma once

#include <cstddef>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "codegen/schedule/common/scheduler.h"

// Scheduling, in Halide's sense: tiles, vectorises and parallelises stages into kernel IR.

namespace quorem::codegen {

/// The kernels of the stages, in order. A reduction with too few outputs to run in parallel is
/// split by rfactor, which adds a kernel and an array of `pipeline`. The slot of each argument is
/// the number of its array. A CPU asks `targets`, if given, about each stage that does not repeat
/// an earlier one.
std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets = {});

/// The kernels of one stage, on a CPU.
std::vector<Kernel> schedule_one(Pipeline& pipeline, size_t stage, const Target& target);

/// Whether a stage of several definitions runs well as one fused kernel. Scratch arrays have only
/// the axes that are not shared.
bool is_worth_fusing(Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen
