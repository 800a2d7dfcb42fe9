#pragma once

#include "codegen/schedule/common/emit_context.h"

namespace quorem::codegen {

/// Emits a register-blocked SIMD reduction, with an accumulator for every point of `context`, and
/// has the context remember the results. For a sum of products this is the GEMM microkernel.
void reduce(EmitContext& context, Expression reduction);

}  // namespace quorem::codegen
