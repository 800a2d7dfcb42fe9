#pragma once

#include "codegen/ir/kernel/kernel.h"

namespace quorem::codegen {

/// An overflow check by interval arithmetic, cheap enough for every kernel. Throws ShapeError
/// unless every index in the kernel, and every partial sum of one, fits 64 bits.
void refuse_overflow(const Kernel& kernel);

}  // namespace quorem::codegen
