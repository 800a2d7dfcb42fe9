#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"
#include "core/compiler/fusion/uses.h"
#include "core/ir/program.h"

namespace quorem::fusion {

/// The mapping from a program's steps to the arrays of its pipeline.
struct Arrays {
  /// For each step: why it is stored, and its array, which is -1 if the step is inlined.
  std::vector<Reason> reasons;
  std::vector<int> of_step;
  /// For each array, the one whose memory it takes over, or -1.
  std::vector<int> taken_over;
  /// The stages that read only frozen inputs, in order. They are not among the pipeline's.
  std::vector<codegen::Preparation> preparations;
};

/// For each of `count` arrays, the array that first owned its memory.
std::vector<int> owners_of(const Arrays& arrays, size_t count);

/// Fills an empty pipeline with the stages that compute the outputs of `program`.
Arrays fuse(const graph::Program& program, const codegen::Target& target,
            codegen::Pipeline& pipeline);

}  // namespace quorem::fusion
