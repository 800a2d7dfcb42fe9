#pragma once

#include "codegen/emit/native/allocation.h"
#include "codegen/emit/native/function.h"

namespace quorem::codegen::native {

/// Register allocation in one pass over structured SSA, after Braun and Hack. Within a block it
/// evicts the value whose next use is furthest (Belady's rule). At a loop's head it chooses what
/// stays in registers throughout, so that spills and reloads fall outside. A value that is ever
/// read from the stack is stored once, where it is defined.
Allocation allocate_registers(const Function& function, const RegisterFile& registers);

}  // namespace quorem::codegen::native
