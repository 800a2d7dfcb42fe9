#include "codegen/math/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "codegen/math/casts.h"
#include "codegen/math/rounding.h"
#include "codegen/math/transcendental/functions.h"

namespace quorem::codegen {
namespace {

/// Propagates NaN, and gives `b` when the two are equal.
Number extremum(Operation operation, Number a, Number b) {
  const bool is_maximum = operation == Operation::Maximum;
  if (a.dtype() == DType::Bool) return is_maximum ? a | b : a & b;
  if (is_integer(a.dtype())) return is_maximum ? greater(a, b) : lesser(a, b);
  const std::optional<Literal> bound = b.builder().literal(b.value());
  if (bound && bound->to_double() == 0) return select(is_maximum ? a <= b : a >= b, b, a);
  // Max and Min give their second operand unless the first wins. Only equal zeros can differ.
  if (bound && !std::isnan(bound->to_double())) return is_maximum ? greater(b, a) : lesser(b, a);
  return select(a != a, a, is_maximum ? greater(a, b) : lesser(a, b));
}

/// A count that is negative or at least the width shifts every bit out.
Number shift(Operation operation, Number x, Number count) {
  const int last = (8 * itemsize(x.dtype())) - 1;
  const Number safe = lesser(count.bits(), last).bitcast(x.dtype());
  const Number shifted = operation == Operation::ShiftLeft ? x << safe : x >> safe;
  if (operation == Operation::ShiftRight && is_signed_integer(x.dtype())) return shifted;
  return select(count.bits() <= last, shifted, 0);
}

Number constant_power(Number base, uint64_t exponent) {
  if (exponent <= 1) return exponent == 0 ? base.constant(1) : base;
  const Number root = constant_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

/// Squares and multiplies. A negative exponent's bits give 1 and -1 their right powers too.
Number integer_power(Number base, Number exponent) {
  const int lanes = std::max(base.lanes(), exponent.lanes());
  Builder& builder = base.builder();
  const auto body = [&](const Values& carried) {
    const Number product = base.with(carried[0]);
    const Number square = base.with(carried[1]);
    const Number bits = base.with(carried[2]);
    const auto step = [&] {
      return Values{select((bits & 1) != 0, product * square, product).value(),
                    (square * square).value(), (bits >> 1).value()};
    };
    return builder.branch(builder.apply(Opcode::Any, {(bits != 0).value()}), step,
                          [&] { return carried; });
  };
  const Number power =
      base.with(builder.loop(Index::variable("bit", 0, (8 * itemsize(base.dtype())) - 1),
                             {base.constant(1).broadcast(lanes).value(),
                              base.broadcast(lanes).value(), exponent.bits().value()},
                             body)[0]);
  if (!is_signed_integer(base.dtype())) return power;
  return select((exponent < 0) & (absolute(base) != 1), 0, power);
}

Number power(Number base, Number exponent) {
  const std::optional<Literal> known = base.builder().literal(exponent.value());
  if (is_integer(base.dtype())) {
    return known && known->to_double() >= 0 ? constant_power(base, known->bits)
                                            : integer_power(base, exponent);
  }
  if (known) {
    // Few enough roundings to stay within the general method's bound.
    const double value = known->to_double();
    if (value == -1) return 1 / base;
    if (value == 0 || value == 1 || value == 2 || value == 3) {
      return constant_power(base, static_cast<uint64_t>(value));
    }
  }
  return pow(base, exponent);
}

Number unary(Operation operation, Number x) {
  switch (operation) {
    case Operation::Negate:
      return -x;
    case Operation::Absolute:
      return absolute(x);
    case Operation::Not:
      return ~x;
    case Operation::Floor:
      return floor(x);
    case Operation::Ceil:
      return ceil(x);
    case Operation::Truncate:
      return truncate(x);
    case Operation::Round:
      return round(x);
    case Operation::SquareRoot:
      return square_root(x);
#define UNARY_FUNCTION(Name, name, ...) \
  case Operation::Name:                 \
    return name(x);
#include "codegen/ir/operations.def"
    default:
      throw std::logic_error(std::string(to_string(operation)) + " is not unary");
  }
}

Number binary(Operation operation, Number a, Number b) {
  const bool is_bool = a.dtype() == DType::Bool;
  switch (operation) {
#define BINARY_FUNCTION(Name, name, ...) \
  case Operation::Name:                  \
    return name(a, b);
#include "codegen/ir/operations.def"
    case Operation::LogAddExp:
      return log_add_exp(a, b);
    case Operation::CopySign:
      return with_sign(absolute(a), b);
    case Operation::Add:
      return a + b;
    case Operation::Subtract:
      return a - b;
    case Operation::Multiply:
      return a * b;
    case Operation::Divide:
      return a / b;
    case Operation::FloorDivide:
      return floor_division(a, b).quotient;
    case Operation::Remainder:
      return floor_division(a, b).remainder;
    case Operation::Power:
      return power(a, b);
    case Operation::Maximum:
    case Operation::Minimum:
      return extremum(operation, a, b);
    case Operation::And:
      return a & b;
    case Operation::Or:
      return a | b;
    case Operation::Xor:
      return a ^ b;
    case Operation::ShiftLeft:
    case Operation::ShiftRight:
      return shift(operation, a, b);
    case Operation::Equal:
      return a == b;
    case Operation::NotEqual:
      return a != b;
    case Operation::Less:
      return is_bool ? ~a & b : a < b;
    case Operation::LessEqual:
      return is_bool ? ~a | b : a <= b;
    default:
      throw std::logic_error(std::string(to_string(operation)) + " is not binary");
  }
}

/// A half type as float32. A constant stays one, for the operations that look for constants.
Number widen(Number x) {
  if (!is_half(x.dtype())) return x;
  Builder& builder = x.builder();
  const std::optional<Literal> known = builder.literal(x.value());
  if (!known) return cast(x, DType::Float32);
  return x.with(builder.constant(Literal::from_double(DType::Float32, known->to_double())));
}

/// Counts in the bits, so that a half type steps by its own last place.
Number next_after(Number x, Number target) {
  const Number from = widen(x);
  const Number to = widen(target);
  const Number sign = target.bits() & (uint64_t{1} << (8 * itemsize(x.dtype()) - 1));
  const Number stepped = select((from < to) ^ (from < 0), x.bits() + 1, x.bits() - 1);
  const Number next = select(from == 0, sign + 1, stepped);
  const Number settled = select(from != from, x.bits(), target.bits());
  return select((from < to) | (to < from), next, settled).bitcast(x.dtype());
}

Number evaluate(Operation operation, DType result, const std::vector<Number>& operands) {
  const Number first = operands[0];
  if (operation == Operation::Where) return select(first, operands[1], operands[2]);
  if (operation == Operation::Cast) return cast(first, result);
  if (operation == Operation::Bitcast) return first.bitcast(result);
  if (operation == Operation::NextAfter) return next_after(first, operands[1]);
  // These two only touch the sign bit, which half types have in the same place.
  if (operation == Operation::Negate || operation == Operation::Absolute)
    return unary(operation, first);
  const Number a = widen(first);
  return cast(operands.size() == 1 ? unary(operation, a) : binary(operation, a, widen(operands[1])),
              result);
}

}  // namespace

Value compute(Builder& builder, Operation operation, DType result, Values operands) {
  if (std::ssize(operands) != arity(operation)) {
    throw std::logic_error(std::string(to_string(operation)) + " takes " +
                           std::to_string(arity(operation)) + " operands, not " +
                           std::to_string(operands.size()));
  }
  if (const DType dtype = operands.back().type.dtype; !accepts(operation, dtype)) {
    throw std::logic_error(std::string(to_string(operation)) + " does not take " +
                           std::string(to_string(dtype)));
  }
  std::vector<Number> numbers;
  int lanes = 1;
  for (const Value& operand : operands) {
    numbers.emplace_back(builder, operand);
    lanes = std::max(lanes, operand.type.lanes);
  }
  return evaluate(operation, result, numbers).broadcast(lanes).value();
}

}  // namespace quorem::codegen
