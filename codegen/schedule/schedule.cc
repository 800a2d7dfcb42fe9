#include "codegen/schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "codegen/passes/block_product.h"
#include "codegen/passes/decode.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/cpu/fused/fused_kernel.h"
#include "codegen/schedule/cpu/scheduler.h"
#include "codegen/schedule/gpu/schedule.h"
#include "symbolic/rules/memo.h"

namespace quorem::codegen {

std::vector<Kernel> schedule(Pipeline& pipeline, const Target& target,
                             const StageTargets& targets) {
  const symbolic::Memo memo;
  if (target.is_gpu()) return gpu::schedule(pipeline, target);
  return std::move(*make_cpu_scheduler(pipeline, target)).run(targets);
}

std::vector<Kernel> schedule_one(Pipeline& pipeline, size_t stage, const Target& target) {
  return std::move(*make_cpu_scheduler(pipeline, target)).run_one(stage);
}

bool is_worth_fusing(Pipeline& pipeline, const Stage& stage, const Target& target) {
  Stage flat = stage;
  for (Definition& definition : flat.definitions) {
    definition = flatten_accesses(pipeline, std::move(definition));
  }
  if (std::ranges::any_of(flat.definitions, sums_along_blocks)) return false;
  expand_decodes(pipeline.pool, flat);
  if (target.is_gpu()) return gpu::is_worth_fusing(pipeline, flat, target);
  return fits_one_kernel(pipeline, flat, target);
}

}  // namespace quorem::codegen
