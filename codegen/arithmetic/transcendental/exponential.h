#pragma once

#include "codegen/arithmetic/number.h"

namespace quorem::codegen {

// Of float32 or float64. docs/accuracy.md has their errors.

Number exp(Number x);
Number expm1(Number x);
Number tanh(Number x);
Number erf(Number x);
Number log(Number x);
Number log1p(Number x);
Number pow(Number x, Number y);

}  // namespace quorem::codegen
