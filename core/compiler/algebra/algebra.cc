#include "core/compiler/algebra/algebra.h"

#include "core/compiler/algebra/contractions.h"
#include "core/compiler/algebra/mask_propagation.h"
#include "core/compiler/algebra/shapes.h"

namespace quorem::algebra {

void rewrite(codegen::Pipeline& pipeline, const std::vector<bool>& kept) {
  bool has_contraction = false;
  for (codegen::Stage& stage : pipeline.stages) {
    codegen::Definition& definition = stage.definitions.front();
    if (reduction_of(definition) == nullptr) continue;
    separate_factors(pipeline.pool, definition);
    gather_scales(pipeline.pool, definition);
    has_contraction = has_contraction || is_contraction(definition);
  }
  if (!has_contraction) return;
  drop_broadcast_axes(pipeline, kept);
  propagate_masks(pipeline, kept);
  merge_batch_axes(pipeline, kept);
}

}  // namespace quorem::algebra
