#pragma once

#include "codegen/math/number.h"

namespace quorem::codegen {

/// Operation::Cast, between any two dtypes. The result is rounded once.
Number cast(Number x, DType dtype);

}  // namespace quorem::codegen
