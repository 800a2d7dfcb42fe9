#pragma once

#include "codegen/schedule/common/emit_context.h"

// Between memory and the lanes of a context. Where the lanes are not neighbours in memory, all the
// context's points are moved together, as whole vectors that shuffles then regroup.

namespace quorem::codegen {

/// Never touches memory outside the array, whatever lanes are invalid or past the loop's end.
Value load(EmitContext& context, Expression source, int point);

/// Whether it loads from its own array, as a schedule's running totals do.
bool reads_itself(const Definition& definition);

/// Evaluates and stores every point.
void store(EmitContext& context, const Definition& definition);

}  // namespace quorem::codegen
