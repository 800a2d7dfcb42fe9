#pragma once

#include <cstdint>
#include <vector>

#include "core/ir/provenance.h"

// Kernels clamp the positions that they gather from or scatter to, and so never fail. Whether any
// position was out of range is one more output of the program, which the host reads after the run.

namespace quorem::planning {

struct GatherCheck {
  int axis = 0;
  symbolic::Index size;
  /// The number of positions. If it is zero, the check's output means nothing.
  symbolic::Index count;
  /// Where a run leaves the output.
  int slot = -1;
  /// A check in a body may never run, and then gives zero. So it counts each position, and `size`,
  /// one further from zero.
  bool is_nested = false;
  graph::Provenance provenance = {};
};

/// Appends to `program` a uint64 output for each checked gather or scatter, and returns their
/// checks in the same order. A program that can fail donates no input.
std::vector<GatherCheck> add_gather_checks(graph::Program& program, bool is_nested = false);

/// Moves to the front the steps that the last `count` outputs need. If those are checks, the host
/// can read them while a GPU goes on with the other kernels.
void move_checks_first(graph::Program& program, size_t count);

/// Throws IndexError unless `result`, the output of `check`, shows every position within `size`.
void check_gather(const GatherCheck& check, uint64_t result, int64_t size, graph::Origins origins);

}  // namespace quorem::planning
