#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"

// A loop whose body is elementwise, as one kernel: each element runs through the steps by itself,
// with its carries in registers.

namespace quorem::codegen {

/// Every definition has flat accesses and no reduction. It either has one element, or one for each
/// value of the stage's shared loops, of which there is then at least one if any has one element.
struct CarriedScan {
  /// The definitions are the carries' first values, their next values, and then rows to store. The
  /// arrays of the next values get the last ones.
  Stage stage;
  /// For each carry, the array by whose loads a step reads it, at the element that it defines. An
  /// array may hold several carries of one element each.
  std::vector<int> carries;
  /// The loop that the scan goes along.
  Index line;
  /// The kernel takes `count` steps, after `begin` of them.
  Index begin;
  Index count;
  bool reverse = false;
  /// Whether a step is taken only while the first carry, a scalar bool, holds.
  bool is_conditional = false;
};

/// Whether the next values and the rows read each carry only as a register can serve.
bool keeps_carries_in_registers(const CarriedScan& scan);

/// Roughly the scalar instructions of one step of one element.
double work_of_step(const CarriedScan& scan);

/// The most steps that one launch should take. That bounds the time between checks for Ctrl-C, and
/// keeps the rows that a launch reads in the cache.
int64_t steps_in_a_launch(const CarriedScan& scan, const Target& target);

Kernel schedule_scan(Pipeline& pipeline, CarriedScan scan, const Target& target);

}  // namespace quorem::codegen
