#pragma once

#include <span>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "core/compiler/commands.h"
#include "core/compiler/fusion/fusion.h"

namespace quorem::planning {

/// One buffer of a run.
struct Slot {
  /// The input whose buffer this is, or -1.
  int input = -1;
  symbolic::Index bytes;
  bool is_output = false;
  /// Whether a Swap exchanges its buffer. It is then no input, and holds arrays of just its size.
  bool is_swapped = false;
  /// The preparation that gives its buffer, or -1; and then whether any kernel reads it.
  int prepared = -1;
  bool is_read = false;

  bool is_allocated() const { return input < 0 && prepared < 0; }
};

struct Slots {
  std::vector<Slot> slots;
  /// For each output of the program.
  std::vector<int> of_output;
};

/// Buffer assignment by liveness: gives each array a slot, reusing that of a dead array where
/// possible, and replaces the arrays' numbers in `kernels`, `commands` and the preparations
/// of `arrays` by their slots.
Slots assign_slots(const graph::Program& program, const codegen::Pipeline& pipeline,
                   fusion::Arrays& arrays, std::span<codegen::Kernel> kernels, Commands& commands);

}  // namespace quorem::planning
