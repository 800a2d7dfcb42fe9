#pragma once

#include "codegen/emit/native/function.h"

namespace quorem::codegen::native {

/// Removes dead code, and folds each load that has one user into that user's memory operand.
void remove_dead_code_and_fold_loads(Function& function);

}  // namespace quorem::codegen::native
