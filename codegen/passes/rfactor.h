#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

// Halide's rfactor, or split-K: a reduction becomes partial reductions that can run in parallel,
// and a second definition that combines them. Accesses must be flat, and stay so.

namespace quorem::codegen {

/// A division of a reduction's terms into parts.
struct ReductionParts {
  /// The loops that run through the parts.
  std::vector<Index> loops;
  /// The reduction of one part.
  Expression value = nullptr;
  /// For a schedule that gives each part to a task: the current task's values of `loops`. If empty,
  /// `loops` become loops of the partial definition.
  std::vector<Index> of_task;
};

struct SplitReduction {
  Definition partial;
  Definition combine;
};

/// Parts of at most `most_terms` consecutive terms, made by strip-mining one loop of `reduction`.
ReductionParts strip_mine(ExpressionPool& pool, Expression reduction, double most_terms);

/// Adds an array of partial results, whose axes are the parts and then `outputs`, which are the
/// definition's loops in any order. They are combined in the dtype `total`.
SplitReduction rfactor(Pipeline& pipeline, const Definition& definition,
                       const ReductionParts& parts, const std::vector<Index>& outputs, DType total);

}  // namespace quorem::codegen
