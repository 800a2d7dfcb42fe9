#include "core/ir/interpreter/elements.h"

#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace quorem::interpreter {
namespace {

using codegen::Literal;
using codegen::Operation;

/// Holds every integer dtype's values.
__extension__ using Wide = __int128;

Wide widen(const Literal& x) {
  return is_signed_integer(x.dtype) ? Wide{x.to_integer()} : Wide{x.bits};
}

[[noreturn]] void refuse(Operation operation, DType dtype) {
  throw std::logic_error(std::string(to_string(operation)) + " does not take " +
                         std::string(to_string(dtype)));
}

Literal cast(const Literal& x, DType dtype) {
  if (is_floating(x.dtype)) return Literal::from_double(dtype, x.to_double());
  if (x.dtype == DType::UInt64 && x.to_integer() < 0 && is_floating(dtype)) {
    return Literal::from_double(
        dtype, dtype == DType::Float32 ? static_cast<float>(x.bits) : static_cast<double>(x.bits));
  }
  return Literal::from_integer(dtype, x.to_integer());
}

template <class T>
bool compare(Operation operation, T x, T y) {
  switch (operation) {
    case Operation::Equal:
      return x == y;
    case Operation::NotEqual:
      return x != y;
    case Operation::Less:
      return x < y;
    default:
      return x <= y;
  }
}

Wide integer_quotient(Wide x, Wide y) {
  if (y == 0) return 0;
  return x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}

Wide integer_power(Wide base, Wide exponent) {
  if (exponent < 0) {
    if (base != 1 && base != -1) return 0;
    exponent = -exponent;
  }
  uint64_t result = 1;
  for (auto factor = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 == 1) result *= factor;
  }
  return result;
}

/// Right in its low 64 bits.
Wide apply_to_integers(Operation operation, DType dtype, Wide x, Wide y) {
  using enum Operation;
  const bool shifts_all_out = y < 0 || y >= Wide{8} * itemsize(dtype);
  switch (operation) {
    case Negate:
      return -x;
    case Absolute:
      return x < 0 ? -x : x;
    case Not:
      return dtype == DType::Bool ? 1 - x : ~x;
    case Add:
      return x + y;
    case Subtract:
      return x - y;
    case Multiply:
      return Wide{static_cast<uint64_t>(x) * static_cast<uint64_t>(y)};
    case FloorDivide:
      return integer_quotient(x, y);
    case Remainder:
      return y == 0 ? 0 : x - y * integer_quotient(x, y);
    case Power:
      return integer_power(x, y);
    case Maximum:
      return x < y ? y : x;
    case Minimum:
      return x < y ? x : y;
    case And:
      return x & y;
    case Or:
      return x | y;
    case Xor:
      return x ^ y;
    case ShiftLeft:
      return shifts_all_out ? 0 : x << y;
    case ShiftRight:
      return x >> (shifts_all_out ? 64 : y);
    default:
      refuse(operation, dtype);
  }
}

template <class T>
T float_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(T{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

// Not floor(x / y), whose division may round up to an integer.
template <class T>
T float_quotient(T x, T y) {
  if (y == 0) return x / y;
  const T rest = std::fmod(x, y);
  const T nearly = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
  if (nearly == 0) return std::copysign(T{0}, x / y);
  const T below = std::floor(nearly);
  return nearly - below > T{0.5} ? below + 1 : below;
}

Literal next_after(const Literal& x, const Literal& target) {
  const double from = x.to_double();
  const double to = target.to_double();
  if (std::isnan(from)) return x;
  if (std::isnan(to) || from == to) return target;
  if (from == 0) return {x.dtype, Literal::from_double(x.dtype, std::copysign(0.0, to)).bits + 1};
  return {x.dtype, (from < to) == (from > 0) ? x.bits + 1 : x.bits - 1};
}

template <class T>
T apply_to_floats(Operation operation, DType dtype, T x, T y) {
  using enum Operation;
  switch (operation) {
    case Negate:
      return -x;
    case Absolute:
      return std::abs(x);
    case Floor:
      return std::floor(x);
    case Ceil:
      return std::ceil(x);
    case Truncate:
      return std::trunc(x);
    case Round:
      return std::nearbyint(x);
    case SquareRoot:
      return std::sqrt(x);
    case Exp:
      return std::exp(x);
    case Expm1:
      return std::expm1(x);
    case Log:
      return std::log(x);
    case Log1p:
      return std::log1p(x);
    case Log2:
      return std::log2(x);
    case Log10:
      return std::log10(x);
    case Sin:
      return std::sin(x);
    case Cos:
      return std::cos(x);
    case Tan:
      return std::tan(x);
    case Asin:
      return std::asin(x);
    case Acos:
      return std::acos(x);
    case Atan:
      return std::atan(x);
    case Sinh:
      return std::sinh(x);
    case Cosh:
      return std::cosh(x);
    case Tanh:
      return std::tanh(x);
    case Asinh:
      return std::asinh(x);
    case Acosh:
      return std::acosh(x);
    case Atanh:
      return std::atanh(x);
    case Erf:
      return std::erf(x);
    case Atan2:
      return std::atan2(x, y);
    case Hypot:
      return std::hypot(x, y);
    case LogAddExp: {
      // The sum may cancel, so it needs more digits than its result has.
      const long double gap = x == y ? 0 : static_cast<long double>(x) - y;
      return static_cast<decltype(x)>((x > y ? x : y) + std::log1p(std::exp(-std::abs(gap))));
    }
    case CopySign:
      return std::copysign(x, y);
    case Add:
      return x + y;
    case Subtract:
      return x - y;
    case Multiply:
      return x * y;
    case Divide:
      return x / y;
    case FloorDivide:
      return float_quotient(x, y);
    case Remainder:
      return float_remainder(x, y);
    case Power:
      return std::pow(x, y);
    case Maximum:
      return std::isnan(x) || x > y ? x : y;
    case Minimum:
      return std::isnan(x) || x < y ? x : y;
    default:
      refuse(operation, dtype);
  }
}

}  // namespace

Literal apply(Operation operation, DType result, std::span<const Literal> operands) {
  const Literal& x = operands.front();
  const Literal& y = operands.back();
  if (operation == Operation::Where) return x.bits != 0 ? operands[1] : y;
  if (operation == Operation::Cast) return cast(x, result);
  if (operation == Operation::Bitcast) return {result, x.bits};
  if (operation == Operation::NextAfter) return next_after(x, y);
  if (operation >= Operation::Equal) {
    const bool holds = is_floating(x.dtype) ? compare(operation, x.to_double(), y.to_double())
                                            : compare(operation, widen(x), widen(y));
    return {DType::Bool, holds ? 1U : 0U};
  }
  if (!is_floating(result)) {
    const Wide value = apply_to_integers(operation, result, widen(x), widen(y));
    return Literal::from_integer(result, static_cast<int64_t>(value));
  }
  if (result == DType::Float64) {
    return Literal::from_double(result,
                                apply_to_floats(operation, result, x.to_double(), y.to_double()));
  }
  return Literal::from_double(result,
                              apply_to_floats(operation, result, static_cast<float>(x.to_double()),
                                              static_cast<float>(y.to_double())));
}

}  // namespace quorem::interpreter
