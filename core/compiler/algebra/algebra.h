#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

// Algebraic rewrites of stages, so that a computation's speed does not depend on its spelling. They
// run once views have become indices, and before stages are grouped, so each stage has one
// definition. docs/rewrites.md lists them.
//
// A rewrite changes a result no more than reordering a sum or a product does, except that it may
// drop a NaN that a mask hides.

namespace quorem::algebra {

/// Arrays for which `kept` is set keep their shapes and all their elements.
void rewrite(codegen::Pipeline& pipeline, const std::vector<bool>& kept);

}  // namespace quorem::algebra
