#pragma once

#include "codegen/ir/kernel/builder.h"
#include "codegen/ir/operation.h"

namespace quorem::codegen {

/// Writes `operation` out in primitives, for scalars, vectors or a mixture of the two. No operand
/// can make it trap or hang, since lanes that are masked off hold anything.
Value compute(Builder& builder, Operation operation, DType result, Values operands);

}  // namespace quorem::codegen
