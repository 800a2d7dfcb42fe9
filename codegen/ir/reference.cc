#include "codegen/ir/reference.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <stdexcept>
#include <string>

#include "codegen/ir/dtypes.h"

namespace quorem::codegen {
namespace {

/// Holds every integer dtype's values.
__extension__ using Wide = __int128;

Wide widen(const Literal& x) {
  return is_signed_integer(x.dtype) ? Wide{x.to_integer()} : Wide{x.bits};
}

[[noreturn]] void refuse(Operation operation, const char* operands) {
  throw std::logic_error(std::string(to_string(operation)) + " does not take " + operands);
}

Literal cast(const Literal& x, DType dtype) {
  if (is_floating(x.dtype)) return Literal::from_double(dtype, x.to_double());
  if (is_integer_or_bool(dtype)) return Literal::from_integer(dtype, x.to_integer());
  // A long double holds any integer exactly, so the result is rounded only once.
  const auto value = static_cast<long double>(widen(x));
  const long double unit = last_place(dtype, value);
  return Literal::from_double(dtype, static_cast<double>(std::nearbyint(value / unit) * unit));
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

/// Only the low 64 bits of the result are meaningful.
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
      refuse(operation, "integers");
  }
}

template <class T>
T float_remainder(T x, T y) {
  const T rest = std::fmod(x, y);
  if (rest == 0) return std::copysign(T{0}, y);
  return (rest < 0) != (y < 0) ? rest + y : rest;
}

/// Python's `x // y`. It is not floor(x / y), whose division may round up to an integer. An
/// infinite `x` stays infinite, as the array API standard prefers, where Python gives NaN.
template <class T>
T float_quotient(T x, T y) {
  if (y == 0 || std::isinf(x)) return x / y;
  const T rest = std::fmod(x, y);
  const T nearly = (x - rest) / y - (rest != 0 && (rest < 0) != (y < 0) ? 1 : 0);
  if (nearly == 0) return std::copysign(T{0}, x / y);
  const T below = std::floor(nearly);
  return nearly - below > T{0.5} ? below + 1 : below;
}

Literal next_after(const Literal& a, const Literal& b) {
  const long double from = a.to_double();
  const long double to = b.to_double();
  if (std::isnan(from) || std::isnan(to)) return std::isnan(from) ? a : b;
  if (from == to) return b;
  const long double overflow = std::ldexp(1.0L, exponent_bias(a.dtype) + 1);
  const long double start = std::clamp(from, -overflow, overflow);
  // Just below a power of two, floats are half as far apart.
  const long double unit = last_place(a.dtype, std::nextafter(start, to));
  const long double next = start + (to > from ? unit : -unit);
  return Literal::from_double(a.dtype,
                              static_cast<double>(next == 0 ? std::copysign(0.0L, from) : next));
}

template <class T>
T apply_to_floats(Operation operation, T x, T y) {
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
#define UNARY_FUNCTION(Name, name, float32_cost, float64_cost, ulps, reference, doc) \
  case Name:                                                                         \
    return reference;
#define BINARY_FUNCTION UNARY_FUNCTION
#include "codegen/ir/operations.def"
    case LogAddExp: {
      // The sum may cancel, so it needs more digits than its result has.
      const long double gap = x == y ? 0 : static_cast<long double>(x) - y;
      return static_cast<T>((x > y ? x : y) + std::log1p(std::exp(-std::abs(gap))));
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
      // glibc's long double version gives infinity for -inf to the power -2^63.
      if (!std::isinf(x)) return std::pow(x, y);
      return static_cast<T>(std::pow(static_cast<double>(x), static_cast<double>(y)));
    case Maximum:
      return std::isnan(x) || x > y ? x : y;
    case Minimum:
      return std::isnan(x) || x < y ? x : y;
    default:
      refuse(operation, "floats");
  }
}

}  // namespace

Literal reference_result(Operation operation, DType result, std::span<const Literal> operands) {
  const Literal& x = operands.front();
  const Literal& y = operands.back();
  if (operation == Operation::Where) return x.bits != 0 ? operands[1] : y;
  if (operation == Operation::Cast) return cast(x, result);
  if (operation == Operation::Bitcast) return {result, x.bits};
  if (operation == Operation::NextAfter) return next_after(x, y);
  if (is_comparison(operation)) {
    const bool holds = is_floating(x.dtype) ? compare(operation, x.to_double(), y.to_double())
                                            : compare(operation, widen(x), widen(y));
    return {DType::Bool, holds ? 1U : 0U};
  }
  if (is_integer_or_bool(result)) {
    const Wide value = apply_to_integers(operation, result, widen(x), widen(y));
    return Literal::from_integer(result, static_cast<int64_t>(value));
  }
  if (result == DType::Float64) {
    return Literal::from_double(result, apply_to_floats(operation, x.to_double(), y.to_double()));
  }
  return Literal::from_double(result, apply_to_floats(operation, static_cast<float>(x.to_double()),
                                                      static_cast<float>(y.to_double())));
}

long double reference_value(Operation operation, long double x, long double y) {
  return apply_to_floats(operation, x, y);
}

long double last_place(DType dtype, long double value) {
  return std::ldexp(1.0L,
                    std::max(std::ilogb(value), 1 - exponent_bias(dtype)) - fraction_bits(dtype));
}

}  // namespace quorem::codegen
