#include "codegen/schedule/common/scheduler.h"

#include <utility>

#include "codegen/passes/decode.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/lines.h"

namespace quorem::codegen {

std::vector<Kernel> Scheduler::run(const Stage& stage) && {
  schedule_stage(stage);
  return std::move(kernels_);
}

void Scheduler::schedule_stage(Stage stage) {
  for (Definition& definition : stage.definitions) {
    definition = flatten_accesses(pipeline_, std::move(definition));
  }
  const bool is_alone = stage.definitions.size() == 1;
  const Definition& first = stage.definitions.front();
  if (is_alone) {
    const auto product = as_block_product(pipeline_, first, target_);
    if (product && schedule_block_product(*product)) return;
  }
  expand_decodes(pipeline_.pool, stage);
  if (first.value->is_ordered()) {
    schedule_ordered(normalise_loops(pipeline_, first, {line_of(first)}));
  } else if (is_alone) {
    schedule_alone(first);
  } else {
    schedule_fused(std::move(stage));
  }
}

}  // namespace quorem::codegen
