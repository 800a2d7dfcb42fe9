#pragma once

#include <span>

#include "codegen/emit/native/allocation.h"

namespace quorem::codegen::native {

/// A stack slot's size, and the positions from its first write to its last read.
struct Slot {
  int bytes = 0;
  int begin = 0;
  int end = 0;
};

/// Lays out the frame by a linear scan, in which slots that are never live together share bytes.
/// Each Stack place in `allocation` comes as an index into `slots`, and leaves as an offset.
void assign_stack_slots(std::span<const Slot> slots, Allocation& allocation);

}  // namespace quorem::codegen::native
