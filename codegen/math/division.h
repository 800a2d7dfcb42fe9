#pragma once

#include "codegen/math/number.h"

// Correctly rounded division and square roots of float32 and float64, from a GPU's estimates.
// Vulkan allows those an error of several float32 ULPs, and defines them on only part of the range.
// Nothing here needs a multiply-add to be fused, or subnormals to be kept.

namespace quorem::codegen {

Number rounded_quotient(Number a, Number b);
Number rounded_square_root(Number x);

}  // namespace quorem::codegen
