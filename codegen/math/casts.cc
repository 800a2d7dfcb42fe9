#include "codegen/math/casts.h"

#include <cmath>

namespace quorem::codegen {
namespace {

constexpr uint64_t kFloat32Infinity = 0x7f800000;
/// float32's exponent bias less float16's, and how many more fraction bits it has.
constexpr int kRebias = (127 - 15) << 23;
constexpr int kFloat16Shift = 13;
constexpr double kLeastNormalFloat16 = 0x1p-14;

Number widen_float16(Number x) {
  if (converts_float16(x.builder().target())) return x.convert(DType::Float32);
  const Number bits = x.bits().convert(DType::UInt32);
  const Number normal = ((bits & 0x7fff) << kFloat16Shift) + kRebias;
  const Number value = normal.bitcast(DType::Float32);
  // A subnormal is decoded as if it had the least normal exponent, and the implicit leading one is
  // then subtracted.
  const Number subnormal = (normal + (1 << 23)).bitcast(DType::Float32) - kLeastNormalFloat16;
  const Number special = (normal | kFloat32Infinity).bitcast(DType::Float32);
  const Number magnitude =
      select(value < kLeastNormalFloat16, subnormal, select(value < 0x1p16, value, special));
  return with_sign(magnitude, (bits << 16).bitcast(DType::Float32));
}

/// Drops the low `count` bits, rounding to even.
Number round_off(Number bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Number narrow_to_float16(Number x) {
  if (converts_float16(x.builder().target())) return x.convert(DType::Float16);
  const Number magnitude = lesser(absolute(x), 0x1p16);
  const Number normal = round_off(magnitude.bits() - kRebias, kFloat16Shift);
  // The last place of 0.5 in float32 equals the least subnormal float16, so adding 0.5 rounds to a
  // subnormal.
  const Number subnormal = (magnitude + 0.5).bits() - x.constant(0.5).bits();
  const Number bits =
      select(x != x, 0x7e00, select(magnitude < kLeastNormalFloat16, subnormal, normal));
  return (bits | ((x.bits() >> 16) & 0x8000)).convert(DType::UInt16).bitcast(DType::Float16);
}

Number widen_bfloat16(Number x) {
  return (x.bits().convert(DType::UInt32) << 16).bitcast(DType::Float32);
}

Number narrow_to_bfloat16(Number x) {
  const Number bits = select(x != x, (x.bits() >> 16) | 0x40, round_off(x.bits(), 16));
  return bits.convert(DType::UInt16).bitcast(DType::BFloat16);
}

/// Round-to-odd, which avoids double rounding: truncates, and sets the last bit if anything was
/// lost. Rounding the result to a half type gives what rounding `x` directly would.
Number round_to_odd(Number x) {
  const Number nearest = x.convert(DType::Float32);
  const Number back = nearest.convert(DType::Float64);
  const Number bits = nearest.bits();
  const Number truncated = select(absolute(back) > absolute(x), bits - 1, bits);
  return select(back != x, truncated | 1, bits).bitcast(DType::Float32);
}

/// Round-to-odd for an integer: its low bits become one sticky bit, so that a float32 holds it
/// exactly. It keeps two more bits than a bfloat16 has, or more.
Number integer_to_odd(Number x) {
  constexpr int kKept = 10;
  constexpr int kStep = 24 - kKept;
  const Number magnitude = absolute(x.convert(DType::Float32));
  Number odd = x;
  for (int count = kStep; count + kKept < 8 * itemsize(x.dtype()); count += kStep) {
    const uint64_t lost = (uint64_t{1} << count) - 1;
    const Number folded = (x | ((x & lost) + x.pattern(lost))) & ~lost;
    odd = select(magnitude < std::ldexp(1, count + kKept), odd, folded);
  }
  return odd.convert(DType::Float32);
}

Number narrow_to_half(Number x, DType dtype) {
  if (x.dtype() == DType::Float64) {
    x = round_to_odd(x);
  } else if (is_integer(x.dtype())) {
    // Every integer within float16's range is exact in float32.
    x = dtype == DType::Float16 ? x.convert(DType::Float32) : integer_to_odd(x);
  }
  return dtype == DType::Float16 ? narrow_to_float16(x) : narrow_to_bfloat16(x);
}

Number saturate(Number x, DType dtype) {
  const bool is_signed = is_signed_integer(dtype);
  const int bits = (8 * itemsize(dtype)) - (is_signed ? 1 : 0);
  const double limit = std::ldexp(1, bits);
  // `greater(x, 0)` alone should drop NaN, but Clang 19 makes it AArch64's fmaxnm, which keeps a
  // signalling one.
  const InstructionSet instructions = x.builder().target().instructions;
  const bool max_drops_nan =
      !is_signed && instructions != InstructionSet::Neon && instructions != InstructionSet::Spirv;
  const Number floored =
      max_drops_nan ? greater(x, 0) : greater(is_signed ? -limit : 0, select(x != x, 0, x));
  if (bits <= x.format().fraction_bits) return lesser(floored, limit - 1).convert(dtype);
  // No float equals the largest integer, so saturation takes a select in place of a clamp.
  const Number overflows = x >= limit;
  return select(overflows, limit, select(overflows, 0, floored).convert(dtype));
}

}  // namespace

Number cast(Number x, DType dtype) {
  const DType from = x.dtype();
  if (from == dtype) return x;
  if (from == DType::Bool) {
    return select(x, x.with(x.builder().constant(Literal::from_integer(dtype, 1))), 0);
  }
  if (from == DType::Float16) return cast(widen_float16(x), dtype);
  if (from == DType::BFloat16) return cast(widen_bfloat16(x), dtype);
  if (dtype == DType::Bool) return x != 0;
  if (is_half(dtype)) return narrow_to_half(x, dtype);
  return is_floating(from) && is_integer(dtype) ? saturate(x, dtype) : x.convert(dtype);
}

}  // namespace quorem::codegen
