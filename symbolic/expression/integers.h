#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <stdexcept>

#include "quorem/symbolic/index.h"

namespace quorem::symbolic {

[[noreturn]] inline void throw_overflow() {
  throw std::overflow_error("index arithmetic overflows 64 bits");
}

inline int64_t checked_add(int64_t left, int64_t right) {
  int64_t sum = 0;
  if (__builtin_add_overflow(left, right, &sum)) throw_overflow();
  return sum;
}

inline int64_t checked_multiply(int64_t left, int64_t right) {
  int64_t product = 0;
  if (__builtin_mul_overflow(left, right, &product)) throw_overflow();
  return product;
}

// The divisor is positive in each of these.

inline int64_t floor_quotient(int64_t numerator, int64_t divisor) {
  return numerator / divisor - (numerator % divisor < 0 ? 1 : 0);
}

inline int64_t ceil_quotient(int64_t numerator, int64_t divisor) {
  return numerator / divisor + (numerator % divisor > 0 ? 1 : 0);
}

inline int64_t floor_remainder(int64_t numerator, int64_t divisor) {
  const int64_t rest = numerator % divisor;
  return rest < 0 ? rest + divisor : rest;
}

/// The remainder in `(-divisor/2, divisor/2]`.
inline int64_t nearest_remainder(int64_t numerator, int64_t divisor) {
  const int64_t rest = floor_remainder(numerator, divisor);
  return rest > divisor / 2 ? rest - divisor : rest;
}

/// As an upper bound, and negated as a lower bound, this stands for no bound at all.
inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

inline int64_t saturate(__int128 value) {
  return static_cast<int64_t>(std::clamp<__int128>(value, -kUnbounded, kUnbounded));
}

inline int64_t magnitude(int64_t value) {
  return saturate(value < 0 ? -static_cast<__int128>(value) : value);
}

/// Whether a coefficient is close to overflowing, in a sum that stays below `modulus`. Since `x %
/// d` is held as `x - d*(x // d)`, coefficients multiply along a chain of transposes.
inline bool is_runaway(__int128 coefficient, int64_t modulus) {
  const __int128 limit = std::max<__int128>(int64_t{1} << 30, static_cast<__int128>(modulus) << 4);
  return coefficient > limit || coefficient < -limit;
}

/// An upper bound of `x + factor*y`, given upper bounds of `x` and `y` and a positive factor.
inline int64_t add_upper(int64_t x, int64_t factor, int64_t y) {
  if (x == kUnbounded || y == kUnbounded) return kUnbounded;
  return saturate(x + static_cast<__int128>(factor) * y);
}

/// An upper bound of `x + factor*y`, given an upper bound of `x` and the range of `y`.
inline int64_t add_upper(int64_t x, int64_t factor, Interval y) {
  const int64_t end = factor > 0 ? y.upper : -y.lower;
  if (x == kUnbounded || end == kUnbounded) return kUnbounded;
  return saturate(x + static_cast<__int128>(factor) * (factor > 0 ? y.upper : y.lower));
}

inline int64_t magnitude(Interval range) { return std::max(-range.lower, range.upper); }

inline Interval negated(Interval range) { return {-range.upper, -range.lower}; }

/// The range of `x + factor*y`.
inline Interval add_ranges(Interval x, int64_t factor, Interval y) {
  return {-add_upper(-x.lower, factor, negated(y)), add_upper(x.upper, factor, y)};
}

inline Interval point(int64_t value) { return {saturate(value), saturate(value)}; }

}  // namespace quorem::symbolic
