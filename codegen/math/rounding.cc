#include "codegen/math/rounding.h"

#include <bit>
#include <cmath>
#include <limits>
#include <optional>

namespace quorem::codegen {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Rounds by the magic-number trick: floats from 2^fraction_bits up are all integers, so adding
/// that number rounds the fraction away.
Number round_magnitude(Number magnitude) {
  const double shifter = std::ldexp(1, magnitude.format().fraction_bits);
  const Number near = magnitude + shifter - shifter;
  const Target& target = magnitude.builder().target();
  if (!target.is_gpu() || target.gpu.rounds_to_even)
    return select(magnitude < shifter, near, magnitude);
  // Such a device may round the sum toward zero instead. The fraction that it dropped is exact.
  const Number is_odd = ((magnitude + shifter).bits() & 1) != 0;
  const Number rises = (magnitude - near > 0.5) | ((magnitude - near == 0.5) & is_odd);
  return select(magnitude < shifter, select(rises, near + 1, near), magnitude);
}

Number floor_magnitude(Number magnitude) {
  const Number nearest = round_magnitude(magnitude);
  return select(nearest > magnitude, nearest - 1, nearest);
}

/// The exact remainder of a finite `a >= 0` by a finite `b > 0`, by long division. Each step
/// subtracts a digit times `b*2^k`. The digit is short enough for its products with the two halves
/// of `b*2^k` to be exact.
Number exact_remainder(Number a, Number b) {
  const FloatFormat format = a.format();
  const int step_bits = (format.fraction_bits / 2) - 2;
  const Number normal =
      select(b < std::ldexp(1, 1 - format.bias), b * std::ldexp(1, format.fraction_bits), b);
  const Number scaled_significand =
      ((normal.bits() & format.fraction_mask()) | b.constant(std::ldexp(1, -step_bits)).bits())
          .bitcast(b.dtype());
  const auto step = [&](Number rest) {
    const Number power = (rest.bits() & format.exponent_mask()).bitcast(rest.dtype());
    const Number divisor = greater(scaled_significand * power, b);
    const Number digit = floor_magnitude(rest / divisor);
    const auto [high, low] = split(divisor);
    const Number next = rest - digit * high - digit * low;
    return select(next < 0, next + divisor, next);
  };

  const Number first = step(a);
  const auto finish = [&] {
    const int steps = (2 * format.bias + format.fraction_bits) / step_bits;
    const auto body = [&](const Values& carried) {
      const Number rest = a.with(carried[0]);
      return Values{if_any(rest >= b, [&] { return step(rest); }, rest).value()};
    };
    return a.with(a.builder().loop(Index::variable("digit", 0, steps), {first.value()}, body)[0]);
  };
  return if_any(first >= b, finish, first);
}

/// C's `fmod`.
Number truncated_remainder(Number a, Number b) {
  const Number dividend = absolute(a);
  const Number divisor = absolute(b);
  const Number is_defined = (dividend < kInfinity) & (divisor > 0);
  const Number divides = is_defined & (divisor <= dividend);
  const Number rest = exact_remainder(select(divides, dividend, 0), select(divides, divisor, 1));
  return select(divides, with_sign(rest, a),
                select(is_defined, a, std::numeric_limits<double>::quiet_NaN()));
}

Division divide_floats(Number a, Number b) {
  const Number rest = truncated_remainder(a, b);
  const Number is_inexact = rest != 0;
  const Number borrows = is_inexact & ((b < 0) ^ (rest < 0));
  const Number remainder =
      select(is_inexact, select(borrows, rest + b, rest), with_sign(a.constant(0), b));

  // This quotient is an integer apart from rounding error, which rounding to the nearest integer
  // removes.
  const Number truncated = (a - rest) / b;
  const Number estimate = select(borrows, truncated - 1, truncated);
  const Number below = floor(estimate);
  const Number nearest = select(estimate - below > 0.5, below + 1, below);
  const Number ratio = a / b;
  const Number quotient = select(estimate != 0, nearest, with_sign(a.constant(0), ratio));
  const Number is_unbounded = (b == 0) | (absolute(a) == kInfinity);
  return {select(is_unbounded, ratio, quotient), remainder};
}

/// The quotient of unsigned integers. CPUs have no SIMD integer division, so compilers divide lane
/// by lane. 8-bit and 16-bit integers go through float32 instead, where a rounded quotient never
/// reaches the next integer.
Number unsigned_quotient(Number a, Number b, const std::optional<Literal>& known) {
  const int bytes = itemsize(a.dtype());
  // Compilers strength-reduce division by these constants to a shift or a multiplication.
  const bool is_cheap = known && (bytes > 1 || std::has_single_bit(known->bits));
  if (bytes > 2 || is_cheap || a.builder().target().is_gpu()) return a / b;
  const auto widened = [](Number x) { return x.convert(DType::Int32).convert(DType::Float32); };
  return (widened(a) / widened(b)).convert(DType::Int32).convert(a.dtype());
}

Division divide_integers(Number a, Number b) {
  const Number by_zero = b == 0;
  const Number divisor = select(by_zero, 1, b);
  const std::optional<Literal> known = b.builder().literal(b.value());
  Number quotient = a;
  if (is_signed_integer(a.dtype())) {
    // With d > 0 and n < 0, floor(n / d) is ~(~n / d); and a // b is -a // -b.
    const Number flips = divisor < 0;
    const Number numerator = select(flips, -a, a).bits();
    const Number is_negative = select(flips, a > 0, a < 0);
    const Number mask = select(is_negative, numerator.pattern(~uint64_t{0}), 0);
    quotient = (unsigned_quotient(numerator ^ mask, absolute(divisor).bits(), known) ^ mask)
                   .bitcast(a.dtype());
  } else {
    quotient = unsigned_quotient(a, divisor, known);
  }
  return {select(by_zero, 0, quotient), a - quotient * divisor};
}

}  // namespace

Number round(Number x) { return with_sign(round_magnitude(absolute(x)), x); }

Number truncate(Number x) { return with_sign(floor_magnitude(absolute(x)), x); }

Number floor(Number x) {
  const Number nearest = round(x);
  return select(nearest > x, nearest - 1, nearest);
}

Number ceil(Number x) { return -floor(-x); }

Division floor_division(Number a, Number b) {
  return is_floating(a.dtype()) ? divide_floats(a, b) : divide_integers(a, b);
}

}  // namespace quorem::codegen
