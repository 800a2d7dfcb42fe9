#pragma once

#include <cstddef>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "codegen/schedule/common/scheduler.h"

namespace quorem::codegen {

/// A kernel for each stage, in order, and a second for a reduction with too few outputs to share
/// out, which combines partial results. The slot of each argument is the number of its array;
/// arrays for partial results are added to `pipeline`. A CPU asks `targets`, if given, about
/// each stage that does not repeat an earlier one.
std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets = {});

/// The kernels of one stage, on a CPU.
std::vector<Kernel> schedule_one(Pipeline& pipeline, size_t stage, const Target& target);

/// Whether a stage of several definitions runs well as one fused kernel. Scratch arrays have only
/// the axes that are not shared.
bool is_worth_fusing(Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen
