#include "core/ir/lowering/complex_functions.h"

#include <cmath>
#include <numbers>
#include <stdexcept>

#include "codegen/ir/dtypes.h"

// The inverse functions and tanh follow Kahan, "Branch cuts for complex elementary functions".

namespace quorem::graph::lowering {
namespace {

using enum Operation;

Real magnitude(const Real& x) { return compute(Absolute, x); }
Real with_sign(const Term& x, const Real& sign) { return compute(CopySign, x, sign); }
Real is_infinite(const Real& x) { return equals(magnitude(x), HUGE_VAL); }
Real is_not_finite(const Real& x) { return compute(Not, magnitude(x) < HUGE_VAL); }

/// Whether either part is larger than `limit`, even if the other is NaN.
Real exceeds(const Parts& z, double limit) {
  return (magnitude(z.re) > limit) | (magnitude(z.im) > limit);
}

int largest_exponent(const Real& x) { return codegen::exponent_bias(x.dtype()); }
int precision(const Real& x) { return codegen::fraction_bits(x.dtype()) + 1; }

/// Where a number is near overflow, and where it is near underflow.
struct Extremes {
  explicit Extremes(const Parts& z)
      : is_huge(exceeds(z, std::ldexp(1, largest_exponent(z.re) - 2))),
        is_ordinary(exceeds(z, std::ldexp(1, precision(z.re) - largest_exponent(z.re)))),
        one(z.re.filled(1)),
        gain(2 * precision(z.re)) {}

  Real choose(double huge, double ordinary, double tiny) const {
    return where(is_huge, huge, where(is_ordinary, one.filled(ordinary), tiny));
  }
  /// A power of four that brings the number away from both, raised to `power`.
  Real scale(double power = 1) const {
    return choose(std::exp2(-2 * power), 1, std::exp2(gain * power));
  }

  Real is_huge;
  Real is_ordinary;
  Real one;
  int gain;
};

/// Smith's algorithm, on operands that are scaled as Baudin and Smith propose.
Parts quotient(const Parts& dividend, const Parts& divisor) {
  const Extremes above(dividend);
  const Extremes below(divisor);
  const Parts z = dividend * above.scale();
  const Parts w = divisor * below.scale();
  // Both are turned by -i where the divisor's imaginary part is the larger.
  const Real turns = magnitude(w.re) < magnitude(w.im);
  const auto [a, b] = where(turns, {z.im, -z.re}, z);
  const auto [c, d] = where(turns, {w.im, -w.re}, w);
  const Real is_zero = equals(c, 0);
  const Real ratio = d / where(is_zero, 1, c);
  const Real length = where(is_zero, 0, c) + (d * ratio);
  const Real unscale = below.scale() * above.scale(-1);
  const Parts scaled{where(is_zero, a, a + (b * ratio)) / length,
                     where(is_zero, b, b - (a * ratio)) / length};
  return scaled * unscale;
}

Parts square_root(const Parts& z) {
  const Extremes extremes(z);
  const auto [x, y] = z * extremes.scale();
  const Real larger =
      compute(SquareRoot, (magnitude(x) + compute(Hypot, x, y)) * 0.5) * extremes.scale(-0.5);
  const Real smaller =
      where(is_infinite(y), HUGE_VAL, magnitude(z.im) / where(equals(larger, 0), 1, larger) * 0.5);
  const Real is_left = z.re < 0;
  const Real main = where(is_infinite(y), HUGE_VAL, larger);
  return {where(is_left, smaller, main), with_sign(where(is_left, main, smaller), z.im)};
}

/// Whether `exp(x)` may overflow, though its product with a sine or a cosine does not.
Real is_steep(const Real& x) { return x > (largest_exponent(x) - 1) * std::numbers::ln2; }

/// The cosine and sine of `z.im`. Beside an infinite `z.re`, a NaN angle leaves one part infinite.
Parts direction(const Parts& z) {
  const Real is_lost = is_infinite(z.re) & is_not_finite(z.im);
  return {where(is_lost, 1, compute(Cos, z.im)), compute(Sin, z.im)};
}

Parts exponential(const Parts& z) {
  const Real steep = is_steep(z.re);
  const Real growth = compute(Exp, where(steep, z.re * 0.5, z.re));
  const auto [re, im] = direction(z) * growth * where(steep, growth, 1);
  const Real vanishes = equals(z.re, -HUGE_VAL) & is_not_finite(z.im);
  return {re, where(equals(z.im, 0), z.im, where(vanishes, 0, im))};
}

Parts exponential_minus_one(const Parts& z) {
  const auto [re, im] = exponential(z);
  const Real sine = compute(Sin, z.im * 0.5);
  const Real near = (compute(Expm1, z.re) * compute(Cos, z.im)) - (sine * sine * 2);
  // The array API standard makes the real part of a zero positive.
  return {where(magnitude(z.re) < 1, where(equals(near, 0), magnitude(near), near), re - 1), im};
}

/// `log(abs(z))`, away from the unit circle.
Real log_of_length(const Parts& z) {
  const Extremes extremes(z);
  const auto [x, y] = z * extremes.scale();
  return compute(Log, compute(Hypot, x, y)) +
         extremes.choose(2 * std::numbers::ln2, 0, -extremes.gain * std::numbers::ln2);
}

Parts logarithm(const Parts& z) {
  const Real larger = compute(Maximum, magnitude(z.re), magnitude(z.im));
  const Real smaller = compute(Minimum, magnitude(z.re), magnitude(z.im));
  const Real excess = ((larger - 1) * (larger + 1)) + (smaller * smaller);
  return {where(magnitude(excess) < 0.5, compute(Log1p, excess) * 0.5, log_of_length(z)),
          compute(Atan2, z.im, z.re)};
}

Parts logarithm_of_one_plus(const Parts& z) {
  const Parts shifted{z.re + 1, z.im};
  const Real excess = (z.re * (z.re + 2)) + (z.im * z.im);
  return {where(magnitude(excess) < 0.5, compute(Log1p, excess) * 0.5, log_of_length(shifted)),
          compute(Atan2, shifted.im, shifted.re)};
}

Parts power(const Parts& z, const Parts& w) {
  const auto is_zero = [](const Parts& v) { return equals(v.re, 0) & equals(v.im, 0); };
  const Parts zero{z.re.filled(0), z.re.filled(0)};
  return where(is_zero(w), {z.re.filled(1), zero.im},
               where(is_zero(z) & (w.re > 0), zero, exponential(w * logarithm(z))));
}

/// `sinh(z)` if `is_odd`, and otherwise `cosh(z)`.
Parts hyperbolic(const Parts& z, bool is_odd) {
  const Real steep = is_steep(magnitude(z.re));
  const Real half = where(steep, z.re * 0.5, z.re);
  const Real sinh = compute(Sinh, half);
  const Real cosh = compute(Cosh, half);
  const auto [cos, sin] = direction(z);
  // A zero factor wins over a NaN one, and over an infinity.
  const auto times = [&](const Real& growth, const Real& wave) {
    const Real product = growth * wave * where(steep, cosh * 2, 1);
    const Real zero = with_sign(0, growth) * with_sign(1, wave);
    return where(equals(growth, 0) | equals(wave, 0), zero, product);
  };
  return {times(is_odd ? sinh : cosh, cos), times(is_odd ? cosh : sinh, sin)};
}

Parts hyperbolic_tangent(const Parts& z) {
  const Real tangent = compute(Tan, z.im);
  const Real secant_squared = 1 + (tangent * tangent);
  const Real sinh = compute(Sinh, z.re);
  const Real length = 1 + (secant_squared * sinh * sinh);
  const Parts near{secant_squared * compute(SquareRoot, 1 + (sinh * sinh)) * sinh / length,
                   tangent / length};
  const Real decay = compute(Exp, magnitude(z.re) * -2);
  const Parts far{with_sign(1, z.re), tangent / secant_squared * 4 * decay};
  const auto [re, im] =
      where((magnitude(z.re) > precision(z.re) * 0.4) & (magnitude(z.im) < HUGE_VAL), far, near);
  const Real is_lost = is_infinite(z.re) & is_not_finite(z.im);
  return {where(equals(z.re, 0), z.re, where(is_lost, far.re, re)),
          where(equals(z.im, 0), z.im, where(is_infinite(z.re), with_sign(0, z.im), im))};
}

/// `asin(z)` if `is_sine`, and otherwise `acos(z)`.
Parts inverse_sine(const Parts& z, bool is_sine) {
  const Parts below = square_root({1 - z.re, -z.im});
  const Parts above = square_root({1 + z.re, z.im});
  const Real is_far = exceeds(z, std::ldexp(1, precision(z.re)));
  const Real height =
      with_sign(where(is_far, log_of_length(z) + std::numbers::ln2,
                      compute(Asinh, (below.re * above.im) - (below.im * above.re))),
                z.im);
  const Real width = where(is_far, magnitude(z.im), (below.re * above.re) - (below.im * above.im));
  const Real is_imaginary = equals(z.re, 0);
  if (is_sine) return {where(is_imaginary, z.re, compute(Atan2, z.re, width)), height};
  return {where(is_imaginary, std::numbers::pi / 2, compute(Atan2, width, z.re)), -height};
}

Parts inverse_hyperbolic_tangent(const Parts& z) {
  const Real x = magnitude(z.re);
  const Real& y = z.im;
  const Real gap = 1 - x;
  const Real is_near_pole = equals(x, 1) & (magnitude(y) < std::ldexp(1, -precision(x)));
  const Parts near{where(is_near_pole, (std::numbers::ln2 - compute(Log, magnitude(y))) * 0.5,
                         compute(Log1p, x * 4 / ((gap * gap) + (y * y))) * 0.25),
                   compute(Atan2, y * 2, (gap * (1 + x)) - (y * y)) * 0.5};
  const Real half = compute(Hypot, x * 0.5, y * 0.5);
  const Parts far{
      where(is_infinite(half), 0, x * 0.25 / half / half),
      where(equals(y, y) & equals(half, half), with_sign(std::numbers::pi / 2, y), NAN)};
  const auto [re, im] = where(exceeds(z, std::ldexp(1, 2 * precision(x))), far, near);
  return {with_sign(where(equals(x, 0), 0, re), z.re), im};
}

}  // namespace

Parts compute(Operation operation, std::span<const Parts> operands) {
  const Parts& z = operands.front();
  const Parts& w = operands.back();
  switch (operation) {
    case Negate:
      return {-z.re, -z.im};
    case Add:
      return z + w;
    case Subtract:
      return z - w;
    case Multiply:
      return z * w;
    case Divide:
      return quotient(z, w);
    case Power:
      return power(z, w);
    case SquareRoot:
      return square_root(z);
    case Exp:
      return exponential(z);
    case Expm1:
      return exponential_minus_one(z);
    case Log:
      return logarithm(z);
    case Log1p:
      return logarithm_of_one_plus(z);
    case Log2:
      return logarithm(z) * std::numbers::log2e;
    case Log10:
      return logarithm(z) * std::numbers::log10e;
    case Sinh:
      return hyperbolic(z, true);
    case Cosh:
      return hyperbolic(z, false);
    case Tanh:
      return hyperbolic_tangent(z);
    case Sin:
      return hyperbolic(z.swapped(), true).swapped();
    case Cos:
      return hyperbolic({-z.im, z.re}, false);
    case Tan:
      return hyperbolic_tangent(z.swapped()).swapped();
    case Asin:
      return inverse_sine(z, true);
    case Acos:
      return inverse_sine(z, false);
    case Atan:
      return inverse_hyperbolic_tangent(z.swapped()).swapped();
    case Asinh:
      return inverse_sine(z.swapped(), true).swapped();
    case Acosh: {
      const auto [angle, height] = inverse_sine(z, false);
      return {magnitude(height), with_sign(angle, z.im)};
    }
    case Atanh:
      return inverse_hyperbolic_tangent(z);
    default:
      throw std::logic_error(std::string(to_string(operation)) + " takes no complex numbers");
  }
}

}  // namespace quorem::graph::lowering
