#pragma once

#include "codegen/arithmetic/number.h"

namespace quorem::codegen {

// Of float32 or float64, of any size.

Number sin(Number x);
Number cos(Number x);

}  // namespace quorem::codegen
