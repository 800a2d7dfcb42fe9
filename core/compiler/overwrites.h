#pragma once

#include <vector>

#include "core/compiler/execution_plan.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// How a plan treats the donated inputs that its kernels write. A run that writes them in place
/// cannot be interrupted, since they would hold neither their old values nor their new ones.
struct Overwrites {
  /// The slots that are written in place.
  std::vector<int> in_place;
  /// Otherwise, the slots to copy before the run, which is long enough to hide the copies' cost.
  std::vector<int> copied;
};

Overwrites find_overwrites(const graph::Program& program, const ExecutionPlan& execution,
                           const codegen::Target& target);

}  // namespace quorem::planning
