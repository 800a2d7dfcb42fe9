#pragma once

#include "quorem/elementwise.h"

namespace quorem::nn {

/// PyTorch's coefficient, except with antialiasing.
inline constexpr double kCubicCoefficient = -0.75;

/// Keys' cubic convolution kernel with the coefficient `a`, at distances `t` that are not negative.
inline Tensor cubic_weights(const Tensor& t, double a) {
  const Tensor inner = ((a + 2) * t - (a + 3)) * t * t + 1;
  const Tensor outer = a * (t - 1) * square(t - 2);
  return where(t < 1, inner, where(t < 2, outer, 0));
}

}  // namespace quorem::nn
