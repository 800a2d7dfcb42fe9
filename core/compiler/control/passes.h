#pragma once

#include <vector>

#include "codegen/ir/target.h"
#include "core/compiler/gather_checks.h"
#include "core/ir/program.h"

// The passes over programs that have loops or branches, in the order that they run.

namespace quorem::planning {

/// Dead code elimination, in bodies too: drops the results, carries and operands that no output
/// depends on, and every StopGradient.
graph::Program without_dead_code(const graph::Program& program);

/// Where only the last row of a scan's stack is read, and that is a carry too, takes the carry.
graph::Program with_last_rows_as_carries(const graph::Program& program);

/// As `add_gather_checks`, and for bodies too. A loop carries the furthest position so far, and a
/// While ends once that is out of range. No step is left checked.
std::vector<GatherCheck> expose_checks(graph::Program& program);

/// Loop-invariant code motion: what a body computes from its whole operands alone becomes one more
/// of them. It leaves operands unused.
graph::Program with_invariants_hoisted(const graph::Program& program);

/// Moves into each body the views and scalars that it takes, so that they are never stored. A
/// scan's body gets one more size, its counter, and takes each sliced operand whole, to read the
/// row at that counter. Nested bodies stay as they are.
///
/// A scan that can be a FusedLoop gets the body for that as a second one. Since that body
/// computes the first carries, their operands become empty.
graph::Program with_operands_sunk(const graph::Program& program, const codegen::Target& target);

/// For each step, whether it is computed from broadcasts alone, and so is larger than its sources.
/// `with_positions` counts scalars, positions and masks of them as broadcasts too.
std::vector<bool> find_broadcasts(const graph::Program& program, bool with_positions);

/// The steps that `numbers` gives for those of `steps`.
inline std::vector<int> renumbered(std::vector<int> steps, const std::vector<int>& numbers) {
  for (int& step : steps) step = numbers[step];
  return steps;
}

}  // namespace quorem::planning
