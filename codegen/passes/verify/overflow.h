#pragma once

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// Throws ShapeError unless bounds show that every index in the kernel, and every partial sum of
/// one, fits 64 bits. It needs no prover, so every kernel is checked.
void refuse_overflow(const Kernel& kernel);

}  // namespace quorem::codegen
