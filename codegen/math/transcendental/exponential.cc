#include "codegen/math/transcendental/functions.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/math/rounding.h"
#include "codegen/math/transcendental/polynomials.h"

namespace quorem::codegen {
namespace {

using namespace polynomials;  // NOLINT(google-build-using-namespace)
using std::numbers::ln2;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// log(2) in two parts, for Cody-Waite range reduction. The high part is short enough for its
/// product with any exponent to be exact.
double ln2_high(FloatFormat format) { return format.is_single ? 0x1.62e4p-1 : 0x1.62e42fefa38p-1; }
double ln2_low(FloatFormat format) {
  constexpr double kRest = 0x1.ef35793c7673p-45;
  return format.is_single ? (0x1.62e42fefa38p-1 - ln2_high(format)) + kRest : kRest;
}

/// The integer `n` that is nearest to `x / log(2)`.
struct Exponent {
  Number value;
  /// An integer whose low bits are `n + offset`.
  Number biased;
};

/// Rounds by the magic-number trick: adding a float whose last place is 1 rounds to an integer, and
/// leaves that integer in the low bits.
Exponent nearest_exponent(Number x, int offset) {
  const double shifter = std::ldexp(1.5, x.format().fraction_bits) + offset;
  const Number shifted = multiply_add(x, std::numbers::log2e, shifter);
  return {shifted - shifter, shifted.bits()};
}

Number reduce(Number x, const Exponent& n) {
  return multiply_add(n.value, -ln2_low(x.format()),
                      multiply_add(n.value, -ln2_high(x.format()), x));
}

/// The float whose exponent field is the low bits of `biased`.
Number power_of_two(Number biased, DType dtype) {
  return (biased << FloatFormat(dtype).fraction_bits).bitcast(dtype);
}

/// ldexp: `x * 2^n`, where `n`'s offset is twice the bias. The power is split into two factors, so
/// that the result can be subnormal or infinite.
Number scale(Number x, const Exponent& n) {
  const Number half = n.biased >> 1;
  return x * power_of_two(half, x.dtype()) * power_of_two(n.biased - half, x.dtype());
}

/// Clamps `x` so that its exponent `n` is one that `scale` takes. At the lower end both factors are
/// zero, so a masked attention score of -inf causes no underflow, which is slow on some processors.
Number clamp_for_scale(Number x) {
  const int bias = x.format().bias;
  return clamp(x, -2 * bias * ln2, (bias + 2) * ln2);
}

Number exp_reduced(Number r) { return multiply_add(polynomial(r, kExp32, kExp64), r, 1); }

Number expm1_reduced(Number r) {
  return multiply_add(polynomial(r, kExpMinusOne32, kExpMinusOne64), r * r, r);
}

/// The `x` above which 1 + exp(-x) rounds to 1.
double negligible(FloatFormat format) { return (format.fraction_bits + 4) * ln2; }

/// A positive, finite number as `(1 + fraction) * 2^exponent`, with the first factor within √2
/// of 1.
struct Decomposition {
  Number fraction;
  Number exponent;
};

Decomposition decompose_normal(Number x) {
  const FloatFormat format = x.format();
  const Number least = x.constant(std::sqrt(0.5)).bits();
  const Number carried = x.bits() + (x.constant(1).bits() - least);
  const Number significand = ((carried & format.fraction_mask()) + least).bitcast(x.dtype());
  // Writing the exponent into a float's low bits converts it, which AVX2 cannot do for 64 bits.
  const double shifter = std::ldexp(1, format.fraction_bits);
  const Number shifted = (carried >> format.fraction_bits) | x.constant(shifter).bits();
  return {significand - 1, shifted.bitcast(x.dtype()) - (shifter + format.bias)};
}

Decomposition decompose(Number x) {
  const FloatFormat format = x.format();
  const Number is_subnormal = x < std::ldexp(1, 1 - format.bias);
  const auto [fraction, exponent] =
      decompose_normal(select(is_subnormal, x * std::ldexp(1, format.fraction_bits), x));
  return {fraction, select(is_subnormal, exponent - format.fraction_bits, exponent)};
}

/// The logarithm of a decomposed number, by fdlibm's method. With s = f / (2 + f), log(1 + f) is
/// 2*atanh(s), and 2*s is f - s*f. Leading with the exact `f` leaves rounding errors only in the
/// smaller terms, to which `correction` is added.
Number log_of(const Decomposition& parts, Number correction) {
  const auto& [f, exponent] = parts;
  const Number s = f / (f + 2);
  const Number square = s * s;
  const Number rest = multiply_add(polynomial(square, kLog32, kLog64), square, -f);
  const Number small = multiply_add(s, rest, correction);
  return multiply_add(exponent, ln2_high(f.format()), f + small);
}

/// The special cases of a logarithm: -inf at 0, NaN below it, and `x` for inf and NaN. Any other
/// `x` gives `usual`.
Number with_edges_of_log(Number x, Number usual) {
  const Number edge = select(x == 0, -kInfinity, select(x < 0, kNan, x));
  return select((x > 0) & (x < kInfinity), usual, edge);
}

/// log(x) in double-word arithmetic, to about ten more bits than a float has, since `pow`
/// multiplies its error by up to 745.
Pair long_log(const Decomposition& parts) {
  const auto& [f, exponent] = parts;
  const FloatFormat format = f.format();
  const Pair denominator = exact_sum(f.constant(2), f);
  const Number reciprocal = 1 / denominator.high;
  const Number s = f * reciprocal;
  const Pair product = exact_product(s, denominator.high);
  const Number s_low = (f - product.high - product.low - s * denominator.low) * reciprocal;

  const Pair square = exact_product(s, s);
  const Pair cube = exact_product(square.high, s);
  const Number cube_low = multiply_add(square.low, s, cube.low);
  const double two_thirds = Literal::from_double(f.dtype(), 2.0 / 3).to_double();
  const double two_thirds_low = std::fma(-3, two_thirds, 2) / 3;
  const Pair cubic = exact_product(cube.high, f.constant(two_thirds));
  const Number series = multiply_add(short_polynomial(square.high, kLongLog32, kLongLog64),
                                     square.high, two_thirds_low);

  const Pair linear = exact_sum(exponent * ln2_high(format), s + s);
  const Pair sum = exact_sum(linear.high, cubic.high);
  // The derivative of 2*atanh(s) is 2 + 2*s^2 and so on.
  Number low = multiply_add(s_low, multiply_add(square.high, 2, 2), linear.low + sum.low);
  low = multiply_add(cube_low, two_thirds, low + cubic.low);
  low = multiply_add(exponent, ln2_low(format), multiply_add(cube.high, series, low));
  return exact_sum(sum.high, low);
}

/// exp of a double-word argument. Nearly all the rounding is in the last addition, so a power that
/// a float can hold comes out exact. `is_normal` promises that the result is a normal number.
Number long_exp(const Pair& x, bool is_normal = false) {
  const FloatFormat format = x.high.format();
  const Number high = is_normal ? x.high : clamp_for_scale(x.high);
  const Number low = is_normal ? x.low : select(high == x.high, x.low, 0);
  const Exponent n = nearest_exponent(high, is_normal ? format.bias : 2 * format.bias);
  const auto [r, r_low] = exact_sum(multiply_add(n.value, -ln2_high(format), high),
                                    multiply_add(n.value, -ln2_low(format), low));
  const Pair linear = exact_sum(r.constant(1), r);
  const Number rest = multiply_add(short_polynomial(r, kExpMinusOne32, kExpMinusOne64), r * r,
                                   multiply_add(r_low, linear.high, linear.low));
  const Number reduced = linear.high + rest;
  return is_normal ? reduced * power_of_two(n.biased, high.dtype()) : scale(reduced, n);
}

/// `factor * log(x)`, for log2 and log10. Nearly all the rounding is in the last addition, so the
/// logarithm of a power of the base is an exact integer.
Number scaled_log(Number x, long double factor) {
  const double high = Literal::from_double(x.dtype(), static_cast<double>(factor)).to_double();
  const Pair logarithm = long_log(decompose(x));
  const Pair product = exact_product(logarithm.high, x.constant(high));
  const Number rest = multiply_add(logarithm.high, static_cast<double>(factor - high),
                                   multiply_add(logarithm.low, high, product.low));
  return with_edges_of_log(x, product.high + rest);
}

/// exp(x) / 2 for `x >= 0`, which is finite a little further than exp(x) is.
Number half_exp(Number x) {
  const int bias = x.format().bias;
  x = lesser((bias + 3) * ln2, x);
  const Exponent n = nearest_exponent(x, (2 * bias) - 1);
  return scale(expm1_reduced(reduce(x, n)) + 1, n);
}

/// log(1 + excess), where `1 + excess` tends to `2*x` and may overflow on the way.
Number log_near_twice(Number x, Number excess) {
  const Number is_large = x > std::ldexp(1, x.format().fraction_bits + 2);
  return log1p(select(is_large, x, excess)) + select(is_large, x.constant(ln2), 0);
}

/// 10! or 18!: a factorial that the format holds exactly, as it does all smaller ones.
double largest_factorial(FloatFormat format) {
  return format.is_single ? 3628800 : 6402373705728000;
}

/// `largest_factorial * expm1(x)` for |x| <= 1.4, by its Taylor series and the compensated Horner
/// scheme. A float64 with |x| <= log(2) gets 80 bits. The factor makes the leading coefficients
/// exact.
Pair scaled_expm1(Number x) {
  constexpr int kTerms = 24;
  constexpr int kCarriedTerms = 10;
  const auto coefficient = [&](int power) {
    double value = largest_factorial(x.format());
    for (int k = 2; k <= power; ++k) value /= k;
    return value;
  };
  Number tail = x.constant(coefficient(kTerms));
  for (int power = kTerms - 1; power > kCarriedTerms; --power) {
    tail = multiply_add(tail, x, coefficient(power));
  }
  Pair total = exact_product(tail, x);
  for (int power = kCarriedTerms; power > 0; --power) {
    const Pair sum = exact_sum(x.constant(coefficient(power)), total.high);
    const Pair product = exact_product(sum.high, x);
    total = {product.high, multiply_add(total.low + sum.low, x, product.low)};
  }
  return total;
}

/// log_add_exp where the usual formula cancels, as log1p(expm1(larger) + exp(smaller)). The two
/// terms may agree to more bits than a float has, so each is computed as a pair of float64s, or of
/// float32s for float32 on a GPU, which may lack float64.
Number cancelling_log_add_exp(Number larger, Number smaller) {
  const bool widens = larger.format().is_single && !larger.builder().target().is_gpu();
  const auto widened = [&](Number x) { return widens ? x.convert(DType::Float64) : x; };
  const Pair first = scaled_expm1(widened(larger));
  const Number y = clamp_for_scale(widened(smaller));
  const FloatFormat format = y.format();
  const double factor = largest_factorial(format);
  const Exponent n = nearest_exponent(y, 2 * format.bias);
  const auto [r, r_low] =
      exact_sum(multiply_add(n.value, -ln2_high(format), y), n.value * -ln2_low(format));
  const Pair excess = scaled_expm1(r);
  const Pair second = exact_sum(r.constant(factor), excess.high);
  const Number second_low = multiply_add(r_low, second.high, second.low + excess.low);
  const Number sum = (first.high + scale(second.high, n)) + (first.low + scale(second_low, n));
  const Number result = log1p(sum / factor);
  return widens ? result.convert(DType::Float32) : result;
}

Pair times(const Pair& x, Number y) {
  const Pair product = exact_product(x.high, y);
  return {product.high, multiply_add(x.low, y, product.low)};
}

Number any_pow(Number x, Number y) {
  const Number base = absolute(x);
  // With a larger exponent, the power of any base but 1 overflows or underflows to zero.
  const double huge = std::ldexp(1, x.format().fraction_bits + 16);
  const Number usual = long_exp(times(long_log(decompose(base)), clamp(y, -huge, huge)));
  const auto with_edges = [&] {
    const Number is_extreme = (base == 0) | (base == kInfinity);
    const Number extreme = select((base == 0) ^ (y < 0), 0, y.constant(kInfinity));
    const Number magnitude = select(is_extreme, extreme, usual);
    const Number is_whole = round(y) == y;
    const Number is_odd = is_whole & (round(y * 0.5) != y * 0.5);
    const Number is_nan = (x != x) | (y != y) | ((x < 0) & ~is_extreme & ~is_whole);
    const Number result = select(is_odd, with_sign(magnitude, x), magnitude);
    return select((y == 0) | (x == 1), 1, select(is_nan, kNan, result));
  };
  return if_any(~((x > 0) & (x < kInfinity) & (y == y)), with_edges, usual);
}

}  // namespace

Number exp(Number x) {
  x = clamp_for_scale(x);
  const Exponent n = nearest_exponent(x, 2 * x.format().bias);
  return scale(exp_reduced(reduce(x, n)), n);
}

Number exp_of_nonpositive(Number x, int halvings) {
  const int bias = x.format().bias - halvings;
  x = greater(-bias * ln2, x);
  const Exponent n = nearest_exponent(x, bias);
  return exp_reduced(multiply_add(n.value, -ln2, x)) * power_of_two(n.biased, x.dtype());
}

Number expm1(Number x) {
  const FloatFormat format = x.format();
  const Number clamped = clamp(x, -negligible(format), (format.bias + 1.25) * ln2);
  // 2^n may overflow where the result does not, so this computes half of the result and doubles it.
  const Exponent n = nearest_exponent(clamped, format.bias - 1);
  const Number half = power_of_two(n.biased, x.dtype());
  const Number result = multiply_add(expm1_reduced(reduce(clamped, n)), half, half - 0.5);
  return select(absolute(x) < std::ldexp(1, -format.fraction_bits - 2), x, result + result);
}

Number sinh(Number x) {
  const Number magnitude = absolute(x);
  const Number square = x * x;
  const Number near =
      multiply_add(polynomial(square, kSinh32, kSinh64) * square, magnitude, magnitude);
  const Number half = half_exp(magnitude);
  return with_sign(select(magnitude < 1, near, half - 0.25 / half), x);
}

Number cosh(Number x) {
  const Number half = half_exp(absolute(x));
  return half + 0.25 / half;
}

Number tanh(Number x) {
  const Number magnitude = absolute(x);
  const Number twice = lesser(negligible(x.format()), magnitude + magnitude);
  const Exponent n = nearest_exponent(twice, x.format().bias);
  const Number power = power_of_two(n.biased, x.dtype());
  // One part of log(2) is enough: tanh flattens faster than the error grows with n.
  const Number r = multiply_add(n.value, -ln2, twice);
  const Number grown = multiply_add(expm1_reduced(r), power, power - 1);
  return with_sign(grown / (grown + 2), x);
}

Number erf(Number x) {
  const FloatFormat format = x.format();
  const Number magnitude = absolute(x);
  const Number near = multiply_add(polynomial(x * x, kErf32, kErf64), magnitude, magnitude);
  const Number excess = lesser(format.is_single ? 3 : 5, magnitude - 1);
  const Number logarithm = polynomial(excess, kErfTail32, kErfTail64);
  const Exponent n = nearest_exponent(logarithm, format.bias);
  const Number complement = exp_reduced(reduce(logarithm, n)) * power_of_two(n.biased, x.dtype());
  return with_sign(select(magnitude >= 1, 1 - complement, near), x);
}

Number log(Number x) {
  const Decomposition parts = decompose(x);
  return with_edges_of_log(x, log_of(parts, parts.exponent * ln2_low(x.format())));
}

Number log1p(Number x) {
  const Number sum = x + 1;
  const Decomposition parts = decompose_normal(sum);
  const Number lost = (x - (sum - 1)) / sum;
  const Number usual = log_of(parts, multiply_add(parts.exponent, ln2_low(x.format()), lost));
  return select(sum == 1, x, with_edges_of_log(sum, usual));
}

Number log2(Number x) { return scaled_log(x, std::numbers::log2e_v<long double>); }

Number log10(Number x) { return scaled_log(x, std::numbers::log10e_v<long double>); }

Number log_add_exp(Number x, Number y) {
  const Number larger = select(x > y, x, y);
  const Number smaller = select(x > y, y, x);
  // Two equal infinities have a gap of 0, where subtracting would give NaN.
  const Number gap = select(x == y, 0, smaller - larger);
  // The gap's rounding error matters only where `larger` is the one nearer to zero.
  const Number lost = select(absolute(larger) < absolute(smaller), (smaller - gap) - larger, 0);
  const Number gain = log1p(long_exp({gap, lost}));
  const Number usual = larger + gain;
  const Number cancels = absolute(usual) < gain;
  return if_any(
      cancels, [&] { return select(cancels, cancelling_log_add_exp(larger, smaller), usual); },
      usual);
}

Number asinh(Number x) {
  const Number magnitude = absolute(x);
  const Number excess = magnitude + x * x / (1 + square_root(multiply_add(x, x, 1)));
  return with_sign(log_near_twice(magnitude, excess), x);
}

Number acosh(Number x) {
  const Number above = x - 1;
  const Number excess = above + square_root(multiply_add(above, above, above + above));
  return select(x < 1, kNan, log_near_twice(x, excess));
}

Number atanh(Number x) {
  const Number magnitude = absolute(x);
  return times_sign(0.5 * log1p((magnitude + magnitude) / (1 - magnitude)), x);
}

Number pow(Number x, Number y) {
  if (x.lanes() > 1 || y.lanes() > 1 || x.builder().target().is_gpu()) return any_pow(x, y);
  // A scalar is bound by latency, so a predicted branch takes the place of every clamp and select.
  // Both ways give the same bits.
  const int bias = x.format().bias;
  const Pair logarithm = times(long_log(decompose_normal(x)), y);
  const Number is_usual = (x >= std::ldexp(1, 1 - bias)) & (x < kInfinity) &
                          (absolute(logarithm.high) < (bias - 4) * ln2) &
                          (absolute(y) < std::ldexp(1, x.format().fraction_bits));
  return if_any(~is_usual, [&] { return any_pow(x, y); }, long_exp(logarithm, true));
}

}  // namespace quorem::codegen
