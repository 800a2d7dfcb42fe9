#pragma once

#include <vector>

#include "core/compiler/execution_plan.h"
#include "core/ir/program.h"

namespace quorem::planning {

/// What a plan does with the donated inputs that its kernels write. A run that writes them in place
/// cannot stop half-way, since they would have neither their old values nor their new ones.
struct Overwrites {
  bool is_in_place = false;
  /// Otherwise, the slots that a run copies first. It is long enough for that not to show.
  std::vector<int> copied;
};

Overwrites find_overwrites(const graph::Program& program, const ExecutionPlan& execution,
                           const codegen::Target& target);

}  // namespace quorem::planning
