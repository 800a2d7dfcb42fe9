#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"

// Scheduling, in Halide's sense: tiles, vectorises and parallelises stages into kernel IR.

namespace quorem::codegen {

/// Maps a stage's number to a target with that stage's tuning constants, for autotuning.
using StageTargets = std::function<Target(size_t stage)>;

/// The kernels of the stages, in order. A reduction with too few outputs to run in parallel is
/// split by rfactor, which adds a kernel and an array of `pipeline`. The slot of each argument is
/// the number of its array. `targets`, if given, is asked about each stage that does not repeat an
/// earlier one.
///
/// Stages with one canonical form and one target share their kernels' bodies: always within a
/// pipeline, and across pipelines while the ScheduleCache holds them. A thread with a
/// symbolic::Listener does not use that cache, so that the listener hears every step.
std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets = {});

/// The kernels that `schedule` gives one stage, with slots of their own, and kept in no cache.
std::vector<Kernel> schedule_one(const Pipeline& pipeline, size_t stage, const Target& target);

/// The kernels of a stage in its own variables and arrays, not in those of its canonical form.
std::vector<Kernel> schedule_as_written(Pipeline& pipeline, const Stage& stage,
                                        const Target& target);

/// Whether a stage of several definitions runs well as one fused kernel. Scratch arrays have only
/// the axes that are not shared.
bool is_worth_fusing(Pipeline& pipeline, const Stage& stage, const Target& target);

/// Whether a GPU can take such a stage through its registers a chunk at a time, as FlashAttention
/// does. Only then may the stage have fused contractions, or several results.
bool streams_on_gpu(Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen
