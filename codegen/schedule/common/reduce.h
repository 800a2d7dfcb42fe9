#pragma once

#include "codegen/schedule/common/emit_context.h"

namespace quorem::codegen {

/// Computes `reduction` for every point of `context` in one nest of loops, with the accumulators in
/// registers, and has the context remember the results.
void reduce(EmitContext& context, Expression reduction);

}  // namespace quorem::codegen
