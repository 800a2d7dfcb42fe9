#include "codegen/schedule/schedule.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "codegen/passes/block_product.h"
#include "codegen/passes/canonical_stage.h"
#include "codegen/passes/decode.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/cpu/fused/fused_kernel.h"
#include "codegen/schedule/cpu/scheduler.h"
#include "codegen/schedule/gpu/schedule.h"
#include "codegen/schedule/schedule_cache.h"
#include "symbolic/process/interruption.h"
#include "symbolic/rules/listeners.h"
#include "symbolic/rules/memo.h"

namespace quorem::codegen {
namespace {

std::vector<Kernel> schedule_canonical(const CanonicalStage& stage, const Target& target) {
  const std::unique_ptr<Pipeline> pipeline = stage.pipeline();
  return schedule_as_written(*pipeline, pipeline->stages.front(), target);
}

SchedulePointer find_or_schedule(CanonicalStage stage, const Target& target) {
  const bool is_shared = !symbolic::Listeners::present();
  if (is_shared) {
    if (SchedulePointer found = ScheduleCache::shared().find(stage, target)) return found;
  }
  std::vector<Kernel> kernels = schedule_canonical(stage, target);
  auto made = std::make_shared<const StageSchedule>(
      StageSchedule{std::move(stage), target, std::move(kernels)});
  return is_shared ? ScheduleCache::shared().add(std::move(made)) : made;
}

/// Appends the schedule's kernels, on the arrays and scalars of one stage of `pipeline`.
void instantiate(const StageSchedule& schedule, StageArguments arguments, Pipeline& pipeline,
                 std::vector<Kernel>& kernels) {
  std::vector<int>& arrays = arguments.arrays;
  for (Kernel kernel : schedule.kernels) {
    kernel.name.resize(kernel.name.rfind('_') + 1);
    absl::StrAppend(&kernel.name, kernels.size());
    kernel.first_slot = arguments.first_slot;
    for (Memory& memory : kernel.memories) {
      if (memory.space != Memory::Space::Argument) continue;
      // An array that the stage does not name is one that its schedule added.
      if (memory.slot >= std::ssize(arrays)) arrays.resize(memory.slot + 1, -1);
      int& array = arrays[memory.slot];
      if (array < 0) array = pipeline.add_array(memory.dtype, {memory.size});
      memory.slot = array;
    }
    kernels.push_back(std::move(kernel));
  }
}

/// The stage as a fused kernel's schedule is given it. Nothing if it has a block product, which is
/// better off alone.
std::optional<Stage> as_fused(Pipeline& pipeline, Stage stage) {
  for (Definition& definition : stage.definitions) {
    definition = flatten_accesses(pipeline, std::move(definition));
  }
  if (std::ranges::any_of(stage.definitions, sums_along_blocks)) return std::nullopt;
  expand_decodes(pipeline.pool, stage);
  return stage;
}

}  // namespace

std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets) {
  const symbolic::Memo memo;
  if (!target.is_gpu()) mark_evicted_inputs(pipeline, target);
  std::vector<Kernel> kernels;
  absl::flat_hash_map<size_t, std::vector<SchedulePointer>> earlier;
  for (size_t number = 0; number < pipeline.stages.size(); ++number) {
    process::check_interruption();
    StageArguments arguments;
    CanonicalStage stage(pipeline, pipeline.stages[number], arguments);
    std::vector<SchedulePointer>& alike = earlier[stage.hash()];
    auto found = std::ranges::find_if(alike, [&](const auto& old) { return old->stage == stage; });
    if (found == alike.end()) {
      found = alike.insert(found,
                           find_or_schedule(std::move(stage), targets ? targets(number) : target));
    }
    instantiate(**found, std::move(arguments), pipeline, kernels);
  }
  return kernels;
}

std::vector<Kernel> schedule_one(const Pipeline& pipeline, size_t stage, const Target& target) {
  StageArguments arguments;
  return schedule_canonical(CanonicalStage(pipeline, pipeline.stages[stage], arguments), target);
}

std::vector<Kernel> schedule_as_written(Pipeline& pipeline, const Stage& stage,
                                        const Target& target) {
  if (target.is_gpu()) return gpu::schedule(pipeline, stage, target);
  return std::move(*make_cpu_scheduler(pipeline, target)).run(stage);
}

bool is_worth_fusing(Pipeline& pipeline, const Stage& stage, const Target& target) {
  const std::optional<Stage> flat = as_fused(pipeline, stage);
  if (!flat) return false;
  if (target.is_gpu()) return gpu::is_worth_fusing(pipeline, *flat, target);
  return fits_one_kernel(pipeline, *flat, target);
}

bool streams_on_gpu(Pipeline& pipeline, const Stage& stage, const Target& target) {
  const size_t arrays = pipeline.arrays.size();
  const std::optional<Stage> flat = as_fused(pipeline, stage);
  const bool streams = flat && gpu::can_stream(pipeline, *flat, target);
  pipeline.arrays.resize(arrays);
  return streams;
}

}  // namespace quorem::codegen
