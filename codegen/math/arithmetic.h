#pragma once

#include "codegen/ir/kernel/builder.h"
#include "codegen/ir/operation.h"

namespace quorem::codegen {

/// Lowers `operation` to instructions of the kernel IR, for scalars, SIMD vectors or a mixture of
/// the two. No operand can make the code trap or hang, since lanes that are masked off hold
/// arbitrary values.
Value compute(Builder& builder, Operation operation, DType result, Values operands);

}  // namespace quorem::codegen
