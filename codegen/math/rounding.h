#pragma once

#include "codegen/math/number.h"

namespace quorem::codegen {

// Of float32 or float64. All are exact, and keep the sign of a zero.

Number round(Number x);
Number truncate(Number x);
Number floor(Number x);
Number ceil(Number x);

/// Python's `divmod`, with NumPy's answers where Python raises.
struct Division {
  Number quotient;
  Number remainder;
};

/// Of integers, float32 or float64.
Division floor_division(Number a, Number b);

}  // namespace quorem::codegen
