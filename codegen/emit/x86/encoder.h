#pragma once

#include "codegen/emit/native/allocation.h"
#include "codegen/emit/native/function.h"
#include "codegen/emit/native/machine_code.h"
#include "codegen/ir/target.h"

namespace quorem::codegen::x86 {

/// The registers that `encode` leaves to the allocator, under the System V calling convention.
native::RegisterFile register_file(const Target& target);

MachineCode encode(const native::Function& function, const native::Allocation& allocation);

}  // namespace quorem::codegen::x86
