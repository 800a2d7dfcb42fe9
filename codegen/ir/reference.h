#pragma once

#include <span>

#include "codegen/ir/literal.h"
#include "codegen/ir/operation.h"

// Reference arithmetic, for the interpreter and for the tests of generated kernels. It uses 128-bit
// integers and the C library, which kernels never call, and shares no code with codegen/math/.

namespace quorem::codegen {

/// NumPy's value of one elementwise operation. Half types compute in float32.
Literal reference_result(Operation operation, DType result, std::span<const Literal> operands);

/// The value of an operation on floats in long double, against which errors are measured. A unary
/// operation ignores `y`.
long double reference_value(Operation operation, long double x, long double y);

/// The unit in the last place (ULP) of a float dtype at `value`.
long double last_place(DType dtype, long double value);

}  // namespace quorem::codegen
