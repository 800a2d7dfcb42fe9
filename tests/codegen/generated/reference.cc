#include "tests/codegen/generated/reference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace quorem::codegen {
namespace {

using enum Operation;
__extension__ using Wide = __int128;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Wide whole(const Literal& x) { return is_signed_integer(x.dtype) ? Wide{x.to_integer()} : x.bits; }

Literal wrap(DType dtype, Wide value) {
  return Literal::from_integer(dtype, static_cast<int64_t>(value));
}

int precision(DType dtype) {
  if (is_half(dtype)) return dtype == DType::Float16 ? 11 : 8;
  return dtype == DType::Float32 ? 24 : 53;
}

int largest_exponent(DType dtype) {
  if (dtype == DType::Float16) return 15;
  return dtype == DType::Float64 ? 1023 : 127;
}

long double last_place(DType dtype, long double value) {
  return std::ldexp(
      1.0L, std::max(std::ilogb(value), 1 - largest_exponent(dtype)) + 1 - precision(dtype));
}

Literal cast(const Literal& x, DType dtype) {
  if (is_floating(x.dtype) || dtype == DType::Bool)
    return Literal::from_double(dtype, x.to_double());
  if (is_integer(dtype)) return wrap(dtype, whole(x));
  const auto value = static_cast<long double>(whole(x));
  const long double unit = last_place(dtype, value);
  return Literal::from_double(dtype, static_cast<double>(std::nearbyint(value / unit) * unit));
}

Wide floor_divide(Wide a, Wide b) {
  if (b == 0) return 0;
  return (a / b) - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Wide power(Wide base, Wide exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit) {
    result *= result;
    if (((exponent >> bit) & 1) != 0) result *= static_cast<uint64_t>(base);
  }
  return result;
}

Wide integer_result(Operation operation, DType dtype, Wide a, Wide b) {
  const bool shifts_out = b < 0 || b >= Wide{8} * itemsize(dtype);
  switch (operation) {
    case Negate:
      return -a;
    case Absolute:
      return a < 0 ? -a : a;
    case Not:
      return dtype == DType::Bool ? 1 - a : ~a;
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Multiply:
      return Wide{static_cast<int64_t>(a)} * static_cast<int64_t>(b);
    case FloorDivide:
      return floor_divide(a, b);
    case Remainder:
      return b == 0 ? 0 : a - (b * floor_divide(a, b));
    case Power:
      return power(a, b);
    case Maximum:
      return std::max(a, b);
    case Minimum:
      return std::min(a, b);
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case ShiftLeft:
      return shifts_out ? 0 : a << b;
    case ShiftRight:
      return a >> (shifts_out ? 100 : b);
    default:
      throw std::logic_error("no integer reference");
  }
}

template <typename Real>
Real python_remainder(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(Real{0}, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename Real>
Real python_quotient(Real a, Real b) {
  if (b == 0) return a / b;
  const Real rest = std::fmod(a, b);
  const Real near = ((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (near == 0) return std::copysign(Real{0}, a / b);
  return near - std::floor(near) > Real{0.5} ? std::floor(near) + 1 : std::floor(near);
}

template <typename Real>
Real real_result(Operation operation, Real a, Real b) {
  switch (operation) {
    case Negate:
      return -a;
    case Absolute:
      return std::abs(a);
    case Floor:
      return std::floor(a);
    case Ceil:
      return std::ceil(a);
    case Truncate:
      return std::trunc(a);
    case Round:
      return std::nearbyint(a);
    case SquareRoot:
      return std::sqrt(a);
    case CopySign:
      return std::copysign(a, b);
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Multiply:
      return a * b;
    case Divide:
      return a / b;
    case FloorDivide:
      return python_quotient(a, b);
    case Remainder:
      return python_remainder(a, b);
    case Maximum:
      return std::isnan(a) || a > b ? a : b;
    case Minimum:
      return std::isnan(a) || a < b ? a : b;
    default:
      throw std::logic_error("no exact reference");
  }
}

Literal next_after(const Literal& a, const Literal& b) {
  const long double from = a.to_double();
  const long double to = b.to_double();
  if (std::isnan(from) || std::isnan(to)) return std::isnan(from) ? a : b;
  if (from == to) return b;
  const long double overflow = std::ldexp(1.0L, largest_exponent(a.dtype) + 1);
  const long double start = std::clamp(from, -overflow, overflow);
  // Just below a power of two, the places are half as far apart.
  const long double unit = last_place(a.dtype, std::nextafter(start, to));
  const long double next = start + (to > from ? unit : -unit);
  return Literal::from_double(a.dtype,
                              static_cast<double>(next == 0 ? std::copysign(0.0L, from) : next));
}

template <typename Number>
bool compare(Operation operation, Number a, Number b) {
  if (operation == Equal || operation == NotEqual) return (a == b) == (operation == Equal);
  return operation == Less ? a < b : a <= b;
}

}  // namespace

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int k = 0; k <= static_cast<int>(DType::Float64); ++k)
    dtypes.push_back(static_cast<DType>(k));
  return dtypes;
}

bool is_approximate(Operation operation, DType dtype) {
  return is_floating(dtype) && (operation == Power || (operation >= Exp && operation <= LogAddExp));
}

Literal exact_result(Operation operation, DType result, const std::vector<Literal>& operands) {
  const Literal& a = operands.front();
  const Literal& b = operands.back();
  if (operation == Where) return operands[a.bits != 0 ? 1 : 2];
  if (operation == Cast) return cast(a, result);
  if (operation == Bitcast) return {result, a.bits};
  if (operation == NextAfter) return next_after(a, b);
  if (is_comparison(operation)) {
    const bool holds = is_floating(a.dtype) ? compare(operation, a.to_double(), b.to_double())
                                            : compare(operation, whole(a), whole(b));
    return {result, holds ? 1U : 0U};
  }
  if (!is_floating(result))
    return wrap(result, integer_result(operation, result, whole(a), whole(b)));
  if (result == DType::Float64) {
    return Literal::from_double(result, real_result(operation, a.to_double(), b.to_double()));
  }
  return Literal::from_double(result, real_result(operation, static_cast<float>(a.to_double()),
                                                  static_cast<float>(b.to_double())));
}

long double true_value(Operation operation, long double x, long double y) {
  switch (operation) {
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
    case LogAddExp:
      return (x > y ? x : y) + std::log1p(x == y ? 1 : std::exp(-std::abs(x - y)));
    case Power:
      // glibc's long double version gives infinity for -inf to the power -2^63.
      return std::isinf(x) ? std::pow(static_cast<double>(x), static_cast<double>(y))
                           : std::pow(x, y);
    default:
      throw std::logic_error("no approximate reference");
  }
}

double ulp_error(const Literal& actual, long double truth) {
  const long double value = actual.to_double();
  if (std::isnan(value) || std::isnan(truth))
    return std::isnan(value) && std::isnan(truth) ? 0 : kInfinity;
  if (std::signbit(value) != std::signbit(truth)) return kInfinity;
  const long double overflow = std::ldexp(1.0L, largest_exponent(actual.dtype) + 1);
  if (truth == 0 || std::abs(truth) >= overflow) {
    return (truth == 0 ? value == 0 : std::isinf(value)) ? 0 : kInfinity;
  }
  const long double distance = std::abs(std::clamp(value, -overflow, overflow) - truth);
  return static_cast<double>(distance / last_place(actual.dtype, truth));
}

double ulp_error(Operation operation, const Literal& actual, long double truth, double x,
                 double y) {
  const long double larger = std::max(x, y);
  if (operation != LogAddExp || !(std::abs(truth) < -larger)) return ulp_error(actual, truth);
  const long double distance = std::abs(actual.to_double() - truth);
  return std::isnan(distance) ? kInfinity
                              : static_cast<double>(distance / last_place(actual.dtype, larger));
}

bool same(const Literal& left, const Literal& right) {
  return left == right || (std::isnan(left.to_double()) && std::isnan(right.to_double()));
}

std::vector<uint64_t> edge_values(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int width = 8 * itemsize(dtype);
  const uint64_t sign = uint64_t{1} << (width - 1);
  std::vector<uint64_t> values;
  if (is_integer(dtype)) {
    // The last ones are ties for bfloat16, and then just past them.
    for (const Wide value : std::initializer_list<Wide>{
             0, 1, 2, 3, 7, width - 1, width, width + 1, 65520, sign, sign - 1,
             (sign >> 1) + (sign >> 9), (sign >> 1) + (sign >> 9) + 1, sign + (sign >> 8) + 1}) {
      values.insert(values.end(), {wrap(dtype, value).bits, wrap(dtype, -value).bits});
    }
    return values;
  }
  const uint64_t infinity = Literal::from_double(dtype, kInfinity).bits;
  const uint64_t least_normal = uint64_t{1} << (precision(dtype) - 1);
  values = {0, 1, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1, sign - 1};
  for (const double value : {0.1,
                             0.5,
                             1.0,
                             1.5,
                             2.0,
                             2.5,
                             3.0,
                             127.5,
                             256.0,
                             65519.0,
                             65520.0,
                             0x1p31,
                             0x1p32,
                             0x1p63,
                             0x1p64,
                             0x1p23 + 1,
                             0x1p52 + 1,
                             0x1.8p-24,
                             0x1p-25,
                             1 + 0x1p-11 + 0x1p-40,
                             1 + 0x1p-8 + 0x1p-40}) {
    values.push_back(Literal::from_double(dtype, value).bits);
  }
  for (size_t k = values.size(); k-- > 0;) values.push_back(values[k] | sign);
  return values;
}

uint64_t random_value(DType dtype, std::mt19937_64& random) {
  if (dtype == DType::Bool) return random() % 2;
  const auto bits = static_cast<int64_t>(random());
  const uint64_t kind = random() % 3;
  if (kind == 0) return Literal::from_integer(unsigned_integer(itemsize(dtype)), bits).bits;
  const auto shift = static_cast<int>(kind == 1 ? 56 + (random() % 8) : random() % 64);
  if (is_integer(dtype)) return Literal::from_integer(dtype, bits >> shift).bits;
  return Literal::from_double(dtype, std::ldexp(bits, kind == 1 ? -shift : 4 - (shift * 3 / 2)))
      .bits;
}

}  // namespace quorem::codegen
