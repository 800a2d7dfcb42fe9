#pragma once

#include <cstdint>

#include "codegen/ir/stage/expression.h"

// A sort of values compares keys: int32s or int64s that order as the values do. Both zeros have the
// key 0, and every NaN has one key, above that of infinity.

namespace quorem::codegen {

Expression sort_key(ExpressionPool& pool, Expression value);
/// The inverse, but for the sign of a zero and the bits of a NaN.
Expression value_of_key(ExpressionPool& pool, Expression key, DType dtype);
int64_t key_of_nan(DType dtype);

}  // namespace quorem::codegen
