#include "codegen/ir/literal.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace quorem::codegen {
namespace {

/// The layout of a 16-bit float.
struct HalfFormat {
  explicit HalfFormat(DType dtype)
      : fraction_bits(codegen::fraction_bits(dtype)),
        least_exponent(1 - exponent_bias(dtype)),
        infinity(0x7fffU >> fraction_bits << fraction_bits) {}

  int fraction_bits;
  int least_exponent;
  uint64_t infinity;
};

uint64_t encode_half(HalfFormat format, double value) {
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | format.infinity | (1U << (format.fraction_bits - 1));
  if (std::isinf(value)) return sign | format.infinity;
  const int exponent = std::max(std::ilogb(value), format.least_exponent);
  const double units = std::nearbyint(std::ldexp(std::abs(value), format.fraction_bits - exponent));
  // The leading one, and a carry out of the fraction, add themselves to the exponent field.
  const auto base = static_cast<uint64_t>(exponent - format.least_exponent) << format.fraction_bits;
  return sign | std::min(base + static_cast<uint64_t>(units), format.infinity);
}

double decode_half(HalfFormat format, uint64_t bits) {
  const double sign = (bits & 0x8000) != 0 ? -1 : 1;
  const uint64_t magnitude = bits & 0x7fff;
  if (magnitude > format.infinity) {
    return std::copysign(std::numeric_limits<double>::quiet_NaN(), sign);
  }
  if (magnitude == format.infinity) return sign * std::numeric_limits<double>::infinity();
  const uint64_t steps = std::max<uint64_t>(magnitude >> format.fraction_bits, 1) - 1;
  const auto units = static_cast<double>(magnitude - (steps << format.fraction_bits));
  return sign *
         std::ldexp(units, static_cast<int>(steps) + format.least_exponent - format.fraction_bits);
}

uint64_t all_ones(DType dtype) { return ~uint64_t{0} >> (64 - 8 * itemsize(dtype)); }

uint64_t saturate(DType dtype, double value) {
  if (std::isnan(value)) return 0;
  const bool is_signed = is_signed_integer(dtype);
  const uint64_t largest = all_ones(dtype) >> (is_signed ? 1 : 0);
  const double limit = std::ldexp(1.0, std::popcount(largest));
  if (value >= limit) return largest;
  if (value >= 0) return static_cast<uint64_t>(value);
  if (!is_signed) return 0;
  return static_cast<uint64_t>(static_cast<int64_t>(std::max(value, -limit))) & all_ones(dtype);
}

/// Round-to-odd: a double that rounds to a narrower float just as `value` does. The bits that a
/// double cannot hold become one sticky bit.
double without_double_rounding(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr int64_t kLost = 0x7ff;
  if (value > -kExact && value < kExact) return static_cast<double>(value);
  return static_cast<double>((value & kLost) == 0 ? value : (value & ~kLost) | (kLost + 1));
}

}  // namespace

Literal Literal::from_double(DType dtype, double value) {
  if (dtype == DType::Bool) return {dtype, value != 0 ? 1U : 0U};
  if (is_integer(dtype)) return {dtype, saturate(dtype, value)};
  if (is_half(dtype)) return {dtype, encode_half(HalfFormat(dtype), value)};
  if (dtype == DType::Float32) return {dtype, std::bit_cast<uint32_t>(static_cast<float>(value))};
  if (dtype == DType::Float64) return {dtype, std::bit_cast<uint64_t>(value)};
  throw std::logic_error("a Literal cannot hold " + std::string(to_string(dtype)));
}

Literal Literal::from_integer(DType dtype, int64_t value) {
  if (is_integer(dtype)) return {dtype, static_cast<uint64_t>(value) & all_ones(dtype)};
  if (dtype == DType::Float64) return from_double(dtype, static_cast<double>(value));
  return from_double(dtype, without_double_rounding(value));
}

double Literal::to_double() const {
  if (is_half(dtype)) return decode_half(HalfFormat(dtype), bits);
  if (dtype == DType::Float32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype == DType::Float64) return std::bit_cast<double>(bits);
  return is_signed_integer(dtype) ? static_cast<double>(to_integer()) : static_cast<double>(bits);
}

int64_t Literal::to_integer() const {
  const int spare = is_signed_integer(dtype) ? 64 - 8 * itemsize(dtype) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

std::string to_string(const Literal& literal) {
  if (literal.dtype == DType::Bool) return literal.bits != 0 ? "true" : "false";
  if (is_signed_integer(literal.dtype)) return std::to_string(literal.to_integer());
  if (is_unsigned_integer(literal.dtype)) return std::to_string(literal.bits);
  std::array<char, 32> buffer{};
  char* const first = buffer.data();
  char* const last = first + buffer.size();
  const double value = literal.to_double();
  std::string text(first, literal.dtype == DType::Float64
                              ? std::to_chars(first, last, value).ptr
                              : std::to_chars(first, last, static_cast<float>(value)).ptr);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace quorem::codegen
