#pragma once

#include "codegen/math/number.h"

namespace quorem::codegen {

// Of float32 or float64. docs/accuracy.md has their errors.

Number exp(Number x);
/// In two thirds of the instructions, for terms of a sum that also holds exp(0). Its error grows as
/// if `x` had been rounded once more, and most subnormal results are zero.
Number exp_of_nonpositive(Number x);
Number expm1(Number x);
Number sinh(Number x);
Number cosh(Number x);
Number tanh(Number x);
Number erf(Number x);
Number log(Number x);
Number log1p(Number x);
Number log2(Number x);
Number log10(Number x);
Number log_add_exp(Number x, Number y);
Number asinh(Number x);
Number acosh(Number x);
Number atanh(Number x);
Number pow(Number x, Number y);

}  // namespace quorem::codegen
