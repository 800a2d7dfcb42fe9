#include "codegen/math/transcendental/functions.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "codegen/math/transcendental/polynomials.h"

namespace quorem::codegen {
namespace {

using namespace polynomials;  // NOLINT(google-build-using-namespace)
using std::numbers::pi;

// The binary fractions of 1/π and π/4.
constexpr auto kInversePi = std::to_array<uint64_t>(
    {0x517cc1b727220a94, 0xfe13abe8fa9a6ee0, 0x6db14acc9e21c820, 0xff28b1d5ef5de2b0,
     0xdb92371d2126e970, 0x0324977504e8c90e, 0x7f0ef58e5894d39f, 0x74411afa975da242,
     0x74ce38135a2fbf20, 0x9cc8eb1cc1a99cfa, 0x4e422fc5defc941d, 0x8ffc4bffef02cc07,
     0xf79788c5ad05368f, 0xb69b3f6793e584db, 0xa7a31fb34f2ff516, 0xba93dd63f5f2f8bd,
     0x9e839cfbc5294975, 0x35fdafd88fc6ae84, 0x2b0198237e3db5d5});
constexpr auto kQuarterPi =
    std::to_array<uint64_t>({0xc90fdaa22168c234, 0xc4c6628b80dc1cd1, 0x29024e088a67cc74});

/// `count` bits of a fraction, from bit `first` after the point. Those outside it are zero.
uint64_t bits_of(std::span<const uint64_t> fraction, int first, int count) {
  uint64_t bits = 0;
  for (int k = first; k < first + count; ++k) {
    const bool is_inside = k >= 0 && k < 64 * std::ssize(fraction);
    bits = (bits << 1) | (is_inside ? (fraction[k / 64] >> (63 - k % 64)) & 1 : 0);
  }
  return bits;
}

double part_of_pi(int first, int count) {
  return std::ldexp(static_cast<double>(bits_of(kQuarterPi, first, count)), 2 - first - count);
}

/// An angle as `n*π + rest`, where `|rest|` is about π/2 at most.
struct Reduction {
  Number rest;
  /// The sign bit if `n` is odd.
  Number flip;
};

/// How many bits the multiple of π/2 may have for `reduce_small`.
int small_bits(Number x) {
  if (x.builder().target().fused_multiply_add) return x.format().is_single ? 15 : 24;
  return x.format().is_single ? 10 : 20;
}

/// Cody-Waite range reduction of `x + phase*π`: subtracts a multiple of π in several parts. Without
/// a fused multiply-add, all parts but the last are short enough for their products to be exact.
Reduction reduce_small(Number x, double phase) {
  const FloatFormat format = x.format();
  const double shifter = std::ldexp(1.5, format.fraction_bits);
  const Number shifted = phase == 0 ? multiply_add(x, std::numbers::inv_pi, shifter)
                                    : multiply_add(x, std::numbers::inv_pi, phase) + shifter;
  const Number multiple = phase == 0 ? shifted - shifter : shifted - shifter - phase;

  const int precision = format.fraction_bits + 1;
  const bool is_fused = x.builder().target().fused_multiply_add;
  const int part_bits = is_fused ? precision : precision - small_bits(x);
  const int parts = is_fused ? 3 : 4;
  Number rest = x;
  for (int k = 0; k < parts; ++k) {
    const double part = part_of_pi(k * part_bits, k + 1 < parts ? part_bits : 60);
    rest = multiply_add(multiple, -part, rest);
  }
  return {rest, shifted.bits() << (format.width - 1)};
}

/// The upper word of a product of unsigned words.
Number multiply_high(Number a, Number b) {
  const int half = 4 * itemsize(a.dtype());
  const uint64_t low = (uint64_t{1} << half) - 1;
  const Number first = (a >> half) * (b & low) + (((a & low) * (b & low)) >> half);
  const Number second = (a & low) * (b >> half) + (first & low);
  return (a >> half) * (b >> half) + (first >> half) + (second >> half);
}

/// Three words of 1/π, from bit `start + offset`, where `0 <= offset <= most`. The IR has no
/// tables, so the words move into place by one select for each bit of the offset.
std::array<Number, 3> window_of_inverse_pi(int start, Number offset, int most) {
  const int width = 8 * itemsize(offset.dtype());
  const int largest_stride = static_cast<int>(std::bit_floor(static_cast<unsigned>(most / width)));
  std::vector<Number> words((most / width) + 4, offset);
  for (int k = 0; k < std::ssize(words); ++k) {
    words[k] = offset.pattern(bits_of(kInversePi, start + (k * width), width));
  }
  for (int stride = largest_stride; stride > 0; stride /= 2) {
    const Number moves = (offset & static_cast<uint64_t>(stride * width)) != 0;
    for (size_t k = 0; k + stride < words.size(); ++k) {
      words[k] = select(moves, words[k + stride], words[k]);
    }
  }
  const Number shift = offset & static_cast<uint64_t>(width - 1);
  const auto word = [&](size_t k) {
    return (words[k] << shift) | (words[k + 1] >> 1 >> (width - 1 - shift));
  };
  return {word(0), word(1), word(2)};
}

/// π times a signed fraction of two words, in units of 2^(1 - 2*width).
Number fraction_times_pi(Number high, Number low, DType dtype) {
  const FloatFormat format(dtype);
  const int half = format.width / 2;
  // The ones' complement stands in for negation. It is off by one unit, far below the result's
  // precision.
  const Number sign = 0 - (high >> (format.width - 1));
  const auto quarter = [&](Number word, int place) {
    const Number bits = ((word ^ sign) >> (place % 2 * half)) & ((uint64_t{1} << half) - 1);
    return bits.convert(DType::UInt32).convert(dtype) * std::ldexp(1, ((place - 4) * half) + 1);
  };
  const Pair leading = exact_sum(quarter(high, 3), quarter(high, 2));
  const Pair sum = exact_sum(leading.high, leading.low + (quarter(low, 1) + quarter(low, 0)));
  const int precision = format.fraction_bits + 1;
  const Pair product = exact_product(sum.high, sum.high.constant(part_of_pi(0, precision)));
  const Number rest = multiply_add(sum.high, part_of_pi(precision, precision),
                                   multiply_add(sum.low, pi, product.low));
  return with_sign(product.high + rest, sign.bitcast(dtype));
}

/// Payne-Hanek range reduction of `2^doublings * x + phase*π`, for `x >= 1`. It multiplies the
/// significand by only those bits of 1/π that affect the quotient modulo 2, in fixed point with one
/// integer bit.
Reduction reduce_large(Number x, int doublings, double phase) {
  const FloatFormat format = x.format();
  const Number significand = (x.bits() & format.fraction_mask()) | (format.fraction_mask() + 1);
  const Number exponent = (x.bits() >> format.fraction_bits) - format.bias;
  const std::array<Number, 3> window =
      window_of_inverse_pi(doublings - format.fraction_bits - 1, exponent, format.bias);
  const Number middle = significand * window[1];
  const Number low = middle + multiply_high(significand, window[2]);
  Number high = significand * window[0] + multiply_high(significand, window[1]);
  high = select(low < middle, high + 1, high) + std::ldexp(phase, format.width - 1);

  const Number flip = (high + std::ldexp(0.5, format.width - 1)) & format.sign_mask();
  // `x - x` makes the result NaN for an infinity.
  return {fraction_times_pi(high ^ flip, low, x.dtype()) + (x - x), flip};
}

/// The angle of at most π/2 that has the same sine.
Number fold(const Reduction& reduction) {
  return (reduction.rest.bits() ^ reduction.flip).bitcast(reduction.rest.dtype());
}

/// `x + x^3*p(x^2)`.
Number odd_polynomial(Number x, Number square, std::span<const double> single,
                      std::span<const double> wide) {
  return multiply_add(polynomial(square, single, wide) * square, x, x);
}

/// Reduces `2^doublings * x + phase*π`, for `x >= 0`, and applies `finish`. Payne-Hanek runs only
/// if some SIMD lane is too large for Cody-Waite.
Number reduce(Number x, int doublings, double phase, Number (*finish)(const Reduction&)) {
  const Number angle = doublings == 0 ? x : x * std::ldexp(1, doublings);
  const Number small = finish(reduce_small(angle, phase));
  const Number is_large = angle > std::ldexp(1.5, small_bits(x));
  const auto repair = [&] {
    return select(is_large, finish(reduce_large(x, doublings, phase)), small);
  };
  return if_any(is_large, repair, small);
}

/// sin(x + phase*π), for `x >= 0`.
Number shifted_sine(Number x, double phase) {
  const Number r = reduce(x, 0, phase, fold);
  return odd_polynomial(r, r * r, kSin32, kSin64);
}

Number tangent_of_half(const Reduction& reduction) {
  const Number r = reduction.rest * 0.5;
  const Number tangent = odd_polynomial(r, r * r, kTan32, kTan64);
  return select(reduction.flip != 0, -1 / tangent, tangent);
}

/// asin(x) for `0 <= x <= 1/2`, and acos(x) above that, as twice the arcsine of a smaller number.
Number lesser_arc(Number x) {
  const Number is_high = x > 0.5;
  const Number square = select(is_high, multiply_add(x, -0.5, 0.5), x * x);
  const Number arc =
      odd_polynomial(select(is_high, square_root(square), x), square, kAsin32, kAsin64);
  return select(is_high, arc + arc, arc);
}

}  // namespace

Number sin(Number x) { return times_sign(shifted_sine(absolute(x), 0), x); }

Number cos(Number x) { return shifted_sine(absolute(x), 0.5); }

Number tan(Number x) { return times_sign(reduce(absolute(x), 1, 0, tangent_of_half), x); }

Number asin(Number x) {
  const Number arc = lesser_arc(absolute(x));
  return with_sign(select(absolute(x) > 0.5, pi / 2 - arc, arc), x);
}

Number acos(Number x) {
  const Number arc = lesser_arc(absolute(x));
  return select(absolute(x) > 0.5, select(x < 0, pi - arc, arc), pi / 2 - with_sign(arc, x));
}

Number atan(Number x) { return atan2(x, x.constant(1)); }

Number atan2(Number y, Number x) {
  const Number rise = absolute(y);
  const Number run = absolute(x);
  const Number is_steep = rise > run;
  const Number ratio = select(is_steep, run, rise) / select(is_steep, rise, run);
  const Number arc = odd_polynomial(ratio, ratio * ratio, kAtan32, kAtan64);
  // The ratio of two zeros or of two infinities is NaN, so equal magnitudes are a case apart.
  const Number acute = select(rise == run, select(rise == 0, 0, x.constant(pi / 4)),
                              select(is_steep, pi / 2 - arc, arc));
  return with_sign(select(x.bits() != run.bits(), pi - acute, acute), y);
}

Number hypot(Number x, Number y) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int bias = x.format().bias;
  const Number larger = greater(absolute(x), absolute(y));
  const Number is_huge = larger > std::ldexp(1, bias / 3);
  const Number is_tiny = larger < std::ldexp(1, -bias / 3);
  // Scales both operands so that the square of the larger neither overflows nor underflows.
  const auto scale = [&](double factor) {
    return select(is_tiny, factor, select(is_huge, 1 / factor, x.constant(1)));
  };
  const double factor = std::ldexp(1, (2 * bias / 3) + 4);
  const Number a = x * scale(factor);
  const Number b = y * scale(factor);
  const Number length = square_root(multiply_add(a, a, b * b)) * scale(1 / factor);
  return select((absolute(x) == kInfinity) | (absolute(y) == kInfinity), kInfinity, length);
}

}  // namespace quorem::codegen
