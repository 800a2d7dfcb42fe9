#pragma once

#include <cstdint>

#include "quorem/tensor.h"

// Unscaled transforms along one axis, whose size is a positive constant. No tensor has roles.

namespace quorem::fft {

Tensor complex_transform(const Tensor& x, int axis, bool inverse);

/// The first half of the spectrum of float32 or float64 values, times `scale`.
Tensor real_transform(const Tensor& x, int axis, double scale);

/// The `length` real values of a spectrum's first half, times `scale`.
Tensor inverse_real_transform(const Tensor& x, int axis, int64_t length, double scale);

}  // namespace quorem::fft
