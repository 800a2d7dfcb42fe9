#pragma once

#include <cstdint>
#include <string_view>

#include "codegen/ir/literal.h"

namespace quorem::codegen {

/// The elementwise operations of graphs and stages, with NumPy's values for every input.
///
/// Operands share one dtype, which is also the result's, except that comparisons give bool, Where
/// takes a bool first, and the casts give any dtype. Half types compute in float32 and round after
/// each operation. Bools take only Not, And, Or, Xor, Maximum, Minimum, comparisons, Where and
/// Cast.
enum class Operation : uint8_t {
  Negate,
  Absolute,
  Not,  // Bitwise for integers.
  // Floats only, down to NextAfter.
  Floor,
  Ceil,
  Truncate,
  Round,  // Ties go to even.
  SquareRoot,
  Exp,
  Expm1,
  Log,
  Log1p,
  Log2,
  Log10,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Atan2,
  Hypot,
  LogAddExp,
  CopySign,
  NextAfter,
  Add,
  Subtract,
  Multiply,
  Divide,  // Floats only.
  FloorDivide,
  Remainder,
  Power,  // An integer to a negative power is 0, unless it is 1 or -1.
  Maximum,
  Minimum,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Where,
  Cast,     // A float that an integer type cannot hold saturates, and NaN gives 0.
  Bitcast,  // Between types of one size, neither of them bool.
};

constexpr bool is_comparison(Operation operation) {
  return operation >= Operation::Equal && operation <= Operation::LessEqual;
}

/// Whether the operands, Where's first apart, may have this dtype.
bool accepts(Operation operation, DType dtype);

std::string_view to_string(Operation operation);
int arity(Operation operation);
/// Roughly how many vector instructions it takes, for deciding what to recompute.
int cost(Operation operation, DType dtype);
/// What a reduction by Add, Multiply, Maximum or Minimum starts from.
Literal identity(Operation reduction, DType dtype);

}  // namespace quorem::codegen
