#include "core/compiler/algebra/algebra.h"

#include <cstddef>

#include "core/compiler/algebra/contractions.h"
#include "core/compiler/algebra/mask_propagation.h"
#include "core/compiler/algebra/rerolling.h"
#include "core/compiler/algebra/shapes.h"

namespace quorem::algebra {

void rewrite(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  size_t contractions = 0;
  for (codegen::Stage& stage : pipeline.stages) {
    codegen::Definition& definition = stage.definitions.front();
    if (reduction_of(definition) == nullptr) continue;
    separate_factors(pipeline.pool, definition);
    gather_scales(pipeline.pool, definition);
    if (is_contraction(definition)) ++contractions;
  }
  if (contractions == 0) return;
  if (contractions > 1) reroll_sums(pipeline, kept);
  drop_broadcast_axes(pipeline, kept);
  propagate_masks(pipeline, kept);
  merge_batch_axes(pipeline, kept);
}

}  // namespace quorem::algebra
