#pragma once

#include "codegen/ir/stage/stage.h"

// Dequantisation: lowers loads of quantised blocks to ordinary expressions.

namespace quorem::codegen {

/// Whether any load under `root` has a block format.
bool decodes(Expression root);

/// Replaces each such load by byte loads and arithmetic, which every schedule and target supports.
Expression expand_decodes(ExpressionPool& pool, Expression root);
void expand_decodes(ExpressionPool& pool, Stage& stage);

}  // namespace quorem::codegen
