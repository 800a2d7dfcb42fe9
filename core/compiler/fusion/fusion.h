#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"
#include "core/compiler/fusion/uses.h"
#include "core/ir/program.h"

namespace quorem::fusion {

/// How the arrays of a pipeline stand to the program that it came from.
struct Arrays {
  /// For each step: why it has an array, and which. It is -1 if the step is inlined.
  std::vector<Reason> reasons;
  std::vector<int> of_step;
  /// For each array, the one whose memory it takes over, or -1.
  std::vector<int> taken_over;
};

/// For each of `count` arrays, the first that had its memory.
std::vector<int> owners_of(const Arrays& arrays, size_t count);

/// Fills an empty pipeline with the stages that compute the outputs of `program`.
Arrays fuse(const graph::Program& program, const codegen::Target& target,
            codegen::Pipeline& pipeline);

}  // namespace quorem::fusion
