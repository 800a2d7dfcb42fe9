#include "codegen/math/division.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace quorem::codegen {
namespace {

/// Within a few ULPs. Two steps of Newton's method take a float64 there from float32's accuracy.
Number estimate_reciprocal(Number x) {
  Number y = x.with(x.builder().apply(Opcode::Divide, {x.constant(1).value(), x.value()}));
  for (int step = 0; step < (x.format().is_single ? 0 : 2); ++step) {
    y = multiply_add(y, multiply_add(-x, y, 1), y);
  }
  return y;
}

DType signed_bits(Number x) { return signed_integer(itemsize(x.dtype())); }

/// A float's magnitude as `significand * 2^(exponent - bias - fraction_bits)`, in signed integers.
/// The significand has its leading one in the usual place, even for a subnormal.
struct Unpacked {
  explicit Unpacked(Number x)
      : magnitude(absolute(x).bitcast(signed_bits(x))),
        significand(magnitude),
        exponent(magnitude) {
    const FloatFormat format = x.format();
    const Number is_subnormal = magnitude <= magnitude.pattern(format.fraction_mask());
    const Number normal =
        select(is_subnormal, magnitude.convert(x.dtype()).bitcast(signed_bits(x)), magnitude);
    significand = (normal & format.fraction_mask()) | (format.fraction_mask() + 1);
    exponent = (normal >> format.fraction_bits) -
               select(is_subnormal, normal.constant(format.bias + format.fraction_bits - 1), 0);
  }

  Number magnitude;
  Number significand;
  Number exponent;
};

/// The integer nearest to a small `x`, of either sign.
Number nearest_integer(Number x) {
  constexpr int kLargest = 64;
  return (x + (kLargest + 0.5)).convert(signed_bits(x)) - kLargest;
}

/// Long division of the significands. Their remainder is small, so it is exact although its
/// products wrap.
Number divide_in_integers(Number a, Number b) {
  const FloatFormat format = a.format();
  const int places = format.fraction_bits;
  const DType real = a.dtype();
  const Unpacked top(a);
  const Unpacked bottom(b);
  const Number divisor = bottom.significand;
  const Number is_less = top.significand < divisor;
  const Number dividend = select(is_less, top.significand << 1, top.significand);
  const Number reciprocal = estimate_reciprocal(divisor.convert(real));
  Number quotient =
      (dividend.convert(real) * reciprocal * std::ldexp(1, places)).convert(signed_bits(a));
  const auto rest_of = [&](Number whole) { return (dividend << places) - whole * divisor; };
  quotient = quotient + nearest_integer(rest_of(quotient).convert(real) * reciprocal);
  quotient = select(rest_of(quotient) < 0, quotient - 1, quotient);

  // Two more bits hold the next digit, and whether anything follows it. A subnormal drops more.
  const Number rest = rest_of(quotient) << 1;
  const Number tail = select(rest >= divisor, select(rest == divisor, rest.constant(2), 3),
                             select(rest == 0, rest.constant(0), 1));
  const Number exponent =
      top.exponent - bottom.exponent + select(is_less, rest.constant(format.bias - 1), format.bias);
  const Number dropped = lesser(greater(3 - exponent, 2), places + 4);
  const Number digits = (quotient << 2) | tail;
  const Number rounded =
      (digits + ((1 << (dropped - 1)) - 1) + ((digits >> dropped) & 1)) >> dropped;
  const Number infinity = rest.pattern(format.exponent_mask());
  const Number finite =
      select(exponent > 2 * format.bias, infinity, (greater(exponent - 1, 0) << places) + rounded);

  const Number grows = (top.magnitude == infinity) | (bottom.magnitude == 0);
  const Number vanishes = (top.magnitude == 0) | (bottom.magnitude == infinity);
  const Number is_nan = (grows & vanishes) | (greater(top.magnitude, bottom.magnitude) > infinity);
  const Number magnitude = select(grows, infinity, select(vanishes, 0, finite)).bitcast(real);
  return select(is_nan, std::numeric_limits<double>::quiet_NaN(),
                with_sign(magnitude, (a.bits() ^ b.bits()).bitcast(real)));
}

/// Veltkamp's split, by the bits: the high half is rounded, which leaves the low one a bit to
/// spare.
Pair split_to_nearest(Number x) {
  const uint64_t unit = uint64_t{1} << ((x.format().fraction_bits / 2) + 1);
  const Number high = ((x.bits() + x.bits().pattern(unit / 2)) & ~(unit - 1)).bitcast(x.dtype());
  return {high, x - high};
}

std::optional<double> exact_reciprocal(Number x) {
  const std::optional<Literal> known = x.builder().literal(x.value());
  int exponent = 0;
  if (!known || std::abs(std::frexp(known->to_double(), &exponent)) != 0.5 ||
      std::abs(exponent) >= x.format().bias - 1) {
    return std::nullopt;
  }
  return 1 / known->to_double();
}

}  // namespace

// The estimate is corrected by its residual, which Dekker's products give exactly. Ziv's rounding
// test then finds the few quotients that are too near a tie, which join those out of range.
Number rounded_quotient(Number a, Number b) {
  if (const std::optional<double> reciprocal = exact_reciprocal(b)) {
    return (a * *reciprocal).broadcast(std::max(a.lanes(), b.lanes()));
  }
  const FloatFormat format = a.format();
  const Number reciprocal = estimate_reciprocal(b);
  const Number estimate = a * reciprocal;
  const auto [q_high, q_low] = split_to_nearest(estimate);
  const auto [b_high, b_low] = split_to_nearest(-b);
  Number residual = multiply_add(q_high, b_low, multiply_add(q_high, b_high, a));
  residual = multiply_add(q_low, b_low, multiply_add(q_low, b_high, residual));
  const Number correction = residual * reciprocal;
  const double doubt = std::ldexp(1, 5 - format.fraction_bits);
  const Number above = multiply_add(correction, 1 + doubt, estimate);
  const Number below = multiply_add(correction, 1 - doubt, estimate);

  // Within these bounds, no product that matters underflows or overflows.
  const double least = std::ldexp(1, (2 * format.fraction_bits) + 5 - format.bias);
  const double most = std::ldexp(1, format.bias - 4);
  const auto is_moderate = [&](Number x) { return (absolute(x) >= least) & (absolute(x) <= most); };
  const Number is_zero = a == 0;
  const Number is_settled = is_moderate(a) & (absolute(estimate) >= least) & (above == below);
  return if_any(
      ~(is_moderate(b) & (is_zero | is_settled)), [&] { return divide_in_integers(a, b); },
      select(is_zero, estimate, above));
}

// The root of the significand is an integer, whose small remainder is exact although its square
// wraps. A root is never a tie, nor subnormal.
Number rounded_square_root(Number x) {
  const FloatFormat format = x.format();
  const int places = format.fraction_bits;
  const Unpacked parts(x);
  const Number exponent = parts.exponent + format.bias;
  const Number significand = parts.significand << (exponent & 1);
  const Number square = significand.convert(x.dtype()) * std::ldexp(1, places);
  Number estimate = x.with(x.builder().apply(Opcode::SquareRoot, {square.value()}));
  const Number slope = estimate_reciprocal(estimate + estimate);
  for (int step = 0; step < (format.is_single ? 0 : 2); ++step) {
    estimate = multiply_add(multiply_add(-estimate, estimate, square), slope, estimate);
  }
  Number root = estimate.convert(signed_bits(x));
  const auto rest_of = [&](Number whole) { return (significand << places) - whole * whole; };
  root = root + nearest_integer(rest_of(root).convert(x.dtype()) * slope);
  const Number rest = rest_of(root);
  root = select(rest > root, root + 1, select(rest <= -root, root - 1, root));
  const Number result = ((((exponent >> 1) - 1) << places) + root).bitcast(x.dtype());
  const Number is_own_root =
      (parts.magnitude == 0) | (x.bits() == x.bits().pattern(format.exponent_mask()));
  return select(is_own_root, x,
                select(x.bits() > x.bits().pattern(format.exponent_mask()),
                       std::numeric_limits<double>::quiet_NaN(), result));
}

}  // namespace quorem::codegen
