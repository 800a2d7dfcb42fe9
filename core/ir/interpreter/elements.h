#pragma once

#include <span>

#include "codegen/ir/operation.h"

namespace quorem::interpreter {

/// One elementwise operation by the C library's arithmetic, which generated kernels never call.
codegen::Literal apply(codegen::Operation operation, DType result,
                       std::span<const codegen::Literal> operands);

}  // namespace quorem::interpreter
