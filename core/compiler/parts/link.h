#pragma once

#include <span>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "core/compiler/fusion/fusion.h"
#include "core/compiler/parts/part.h"

namespace quorem::planning {

/// The kernels of all the parts of a program, as if it had been scheduled whole.
struct Linked {
  std::vector<codegen::Kernel> kernels;
  /// Its `reasons` are not filled in.
  fusion::Arrays arrays;
  /// The scalar arguments of all the kernels. Each kernel's own are a contiguous run of them.
  std::vector<ScalarArgument> scalars;
  /// For each part, the position after its last kernel.
  std::vector<int> ends;
};

/// Fuses and schedules one part of each kind; the others share its kernels' bodies. An empty
/// `pipeline` gets their arrays, and no stages.
Linked link_parts(const graph::Program& program, std::span<const Part> parts,
                  const codegen::Target& target, codegen::Pipeline& pipeline);

}  // namespace quorem::planning
