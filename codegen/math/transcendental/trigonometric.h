#pragma once

#include "codegen/math/number.h"

namespace quorem::codegen {

// Of float32 or float64, of any size.

Number sin(Number x);
Number cos(Number x);
Number tan(Number x);
Number asin(Number x);
Number acos(Number x);
Number atan(Number x);
Number atan2(Number y, Number x);
Number hypot(Number x, Number y);

}  // namespace quorem::codegen
