#pragma once

#include "codegen/emit/native/function.h"

namespace quorem::codegen::native {

/// Removes dead code, and moves each load down to its first user, which shortens its live range. If
/// that is its only user, it becomes a memory operand there.
void remove_dead_code_and_sink_loads(Function& function);

}  // namespace quorem::codegen::native
