#include "core/ops/random/quantiles.h"

#include <array>
#include <numbers>
#include <span>

#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"

namespace quorem::random {
namespace {

using primitives::constant_like;

// Polynomials that interpolate at Chebyshev nodes, from the constant term up. Changing any digit
// changes a seed's stream.

/// log(1 + f) = f*p(f) for 1 + f from sqrt(1/2) to sqrt(2), to 5.3e-8.
constexpr std::array kLog{1.0,         -0.49999997, 0.33334193,  -0.25001353, 0.19955933,
                          -0.16577993, 0.14977401,  -0.14269258, 0.08533313};
/// With w = -log(1 - u^2), the normal's quantile is u*p(w - 2.5) for w below 5, to 1.7e-7,
constexpr std::array kBody{2.1233134,     0.34880272,    -0.00590766,
                           -0.0017730828, 0.00030874118, -6.1947458e-06,
                           -4.885796e-06, 4.8397885e-07, 3.196968e-08};
/// and u*p(w - 10.5) for w up to 16, to 4.9e-7.
constexpr std::array kTail{4.347584,       0.2193443,      -0.0050379974,
                           0.00021919608,  -1.0745011e-05, 5.208199e-07,
                           -4.8770192e-09, -6.5365207e-09, 6.8048145e-10};

Tensor polynomial(std::span<const double> coefficients, const Tensor& x) {
  Tensor result = constant_like(x, coefficients.back());
  for (size_t k = coefficients.size() - 1; k-- > 0;) {
    result = result * x + constant_like(x, coefficients[k]);
  }
  return result;
}

/// `-log(x)` for a positive `x` that is not subnormal.
Tensor negated_log(const Tensor& x) {
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const Tensor bits = bitcast(x, DType::Int32);
  const Tensor exponent = (bits - kRootOfHalf) >> 23;
  const Tensor fraction = bitcast(bits - (exponent << 23), DType::Float32) - 1;
  return exponent.astype(DType::Float32) * constant_like(x, -std::numbers::ln2) -
         fraction * polynomial(kLog, fraction);
}

/// Enough for either series below to reach float64's precision.
using Series = std::array<double, 11>;

/// In float64, by the series of `2*atanh(f/(2 + f))`, dividing by Newton's method.
Tensor precise_log(const Tensor& x) {
  constexpr int64_t kRootOfHalf = 0x3FE6A09E667F3BCD;
  const Tensor bits = bitcast(x, DType::Int64);
  const Tensor exponent = (bits - kRootOfHalf) >> 52;
  const Tensor mantissa = bitcast(bits - (exponent << 52), DType::Float64);
  const Tensor divisor = mantissa + 1;
  const Tensor two = constant_like(x, 2);
  Tensor inverse = constant_like(x, 0.485);
  for (int step = 0; step < 5; ++step) inverse = inverse * (two - divisor * inverse);
  const Tensor ratio = (mantissa - 1) * inverse;
  Series series{};
  for (size_t k = 0; k < series.size(); ++k) series[k] = 2 / static_cast<double>(2 * k + 1);
  return exponent.astype(DType::Float64) * constant_like(x, std::numbers::ln2) +
         ratio * polynomial(series, ratio * ratio);
}

/// `sqrt(x)` in float64, by Newton's method for the inverse square root from a bit-level guess.
Tensor precise_root(const Tensor& x) {
  constexpr int64_t kGuess = 0x5FE6EB50C7B537A9;
  Tensor inverse = bitcast(kGuess - (bitcast(x, DType::Int64) >> 1), DType::Float64);
  const Tensor half = x * constant_like(x, 0.5);
  for (int step = 0; step < 4; ++step) {
    inverse = inverse * (constant_like(x, 1.5) - half * inverse * inverse);
  }
  return x * inverse;
}

/// In float64, for `|x| <= pi/2`.
Tensor precise_sine(const Tensor& x) {
  Series series{1};
  for (size_t k = 1; k < series.size(); ++k) {
    series[k] = -series[k - 1] / static_cast<double>(2 * k * (2 * k + 1));
  }
  return x * polynomial(series, x * x);
}

}  // namespace

Tensor box_muller(const Tensor& u, const Tensor& v) {
  return precise_root(precise_log(u) * constant_like(u, -2)) *
         precise_sine((v - constant_like(v, 0.5)) * constant_like(v, std::numbers::pi));
}

Tensor normal_quantile(const Tensor& u) {
  const Tensor w = negated_log((1 - u) * (1 + u));
  return u * where(w < constant_like(w, 5), polynomial(kBody, w - constant_like(w, 2.5)),
                   polynomial(kTail, w - constant_like(w, 10.5)));
}

Tensor gumbel_quantile(const Tensor& u) { return negated_log(negated_log(u)); }

// Cody and Waite's reduction by log 2 in two parts, and then Taylor's series.
Tensor exponential(const Tensor& x) {
  constexpr double kLeadingLog2 = 0.693359375;
  constexpr std::array kSeries{1.0,      1.0,       1.0 / 2,   1.0 / 6,
                               1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040};
  const Tensor whole = floor(x * constant_like(x, std::numbers::log2e) + constant_like(x, 0.5));
  const Tensor rest = (x - whole * constant_like(x, kLeadingLog2)) -
                      whole * constant_like(x, std::numbers::ln2 - kLeadingLog2);
  const Tensor power = bitcast((whole.astype(DType::Int32) + 127) << 23, DType::Float32);
  return where(x >= constant_like(x, -64), polynomial(kSeries, rest) * power, 0);
}

}  // namespace quorem::random
