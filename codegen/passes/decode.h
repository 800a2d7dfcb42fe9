#pragma once

#include "codegen/ir/stage/stage.h"

namespace quorem::codegen {

/// Whether any load under `root` has a format.
bool decodes(Expression root);

/// Replaces each load that has a format by loads of its bytes and arithmetic, which any schedule
/// can write for any target.
Expression expand_decodes(ExpressionPool& pool, Expression root);
void expand_decodes(ExpressionPool& pool, Stage& stage);

}  // namespace quorem::codegen
