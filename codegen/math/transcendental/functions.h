#pragma once

#include "codegen/math/number.h"

namespace quorem::codegen {

// The transcendental functions of float32 and float64, for arguments of any size. docs/accuracy.md
// has their errors.

#define UNARY_FUNCTION(Name, name, ...) Number name(Number x);
#define BINARY_FUNCTION(Name, name, ...) Number name(Number, Number);
#include "codegen/ir/operations.def"

Number log_add_exp(Number x, Number y);
Number pow(Number x, Number y);
/// A faster `exp` for softmax, whose terms are summed with exp(0). It takes two thirds of the
/// instructions. Its error grows as if `x` had been rounded once more, and most subnormal results
/// are zero. The result is divided by `2^halvings`, at no cost.
Number exp_of_nonpositive(Number x, int halvings = 0);

}  // namespace quorem::codegen
