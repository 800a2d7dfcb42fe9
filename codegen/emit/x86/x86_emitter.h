#pragma once

#include "codegen/emit/native/machine_code.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// Whether `emit_x86` takes `target`: AVX2 or AVX-512, each with BMI2.
bool can_emit_x86(const Target& target);

/// Computes the bits that the kernel's C does, except that a NaN may be another NaN.
MachineCode emit_x86(const Kernel& kernel, const Target& target);

}  // namespace quorem::codegen
