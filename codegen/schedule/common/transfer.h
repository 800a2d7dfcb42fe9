#pragma once

#include "codegen/schedule/common/emit_context.h"

// SIMD loads and stores. A strided access is not a gather or a scatter: all the context's points
// move together, as contiguous vectors that shuffles rearrange.

namespace quorem::codegen {

/// Never touches memory outside the array, whatever lanes are invalid or past the loop's end.
Value load(EmitContext& context, Expression source, int point);

/// Whether `definition` loads from the array that it writes, as a running total does.
bool reads_itself(const Definition& definition);

/// Evaluates and stores every point.
void store(EmitContext& context, const Definition& definition);

/// The loads whose lanes along `loop` alternate in memory, as the parts of complex numbers do. Read
/// together, they share their vectors.
std::vector<std::vector<Expression>> interleaved_loads(const Definition& definition,
                                                       const Index& loop);

}  // namespace quorem::codegen
