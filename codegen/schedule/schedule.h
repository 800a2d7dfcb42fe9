#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "codegen/kernel/kernel.h"
#include "codegen/stage/stage.h"
#include "codegen/target.h"

namespace quorem::codegen {

/// Given the number of a stage, the target with the tuning constants that it is to have.
using StageTargets = std::function<Target(size_t stage)>;

/// A kernel for each stage, in order, and a second for a reduction with too few outputs to share
/// out, which combines partial results. The slot of each argument is the number of its array;
/// arrays for partial results are added to `pipeline`. A CPU asks `targets`, if given, about
/// each stage that does not repeat an earlier one.
std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets = {});

/// The kernels of one stage, on a CPU.
std::vector<Kernel> schedule_one(Pipeline& pipeline, size_t stage, const Target& target);

}  // namespace quorem::codegen
