#pragma once

#include <span>
#include <vector>

#include "codegen/ir/stage/stage.h"

// Loop normalisation: splits, merges (coalesces), shrinks and reorders a definition's loops, by the
// transforms of symbolic/ranges.h. Loops in `fixed` are left alone.

namespace quorem::codegen {

Shape extents_of(std::span<const Index> loops);

/// The loops of `definition` that `stage` does not share.
std::vector<Index> own_loops(const Stage& stage, const Definition& definition);

/// The definitions that write scratch: all but the last.
inline std::span<const Definition> producers(const Stage& stage) {
  return std::span(stage.definitions).first(stage.definitions.size() - 1);
}

/// Splits loops at div and mod boundaries.
Definition split_loops(Pipeline& pipeline, Definition definition, const std::vector<Index>& fixed);

/// Orders loops by falling stride, and then splits, merges, shrinks and removes what it can, in
/// reductions too. Every load and the store must have one flat coordinate.
Definition normalise_loops(Pipeline& pipeline, Definition definition,
                           const std::vector<Index>& fixed);

/// Merges the shared loops that every definition can merge.
Stage merge_shared_loops(Pipeline& pipeline, Stage stage);

/// Gives every load and the store one flat coordinate.
Definition flatten_accesses(Pipeline& pipeline, Definition definition);

/// `loops`, by falling stride in the arrays that `reader` loads.
std::vector<Index> in_memory_order(const Pipeline& pipeline, Expression reader,
                                   std::vector<Index> loops);

}  // namespace quorem::codegen
