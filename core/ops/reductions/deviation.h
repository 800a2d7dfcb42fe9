#pragma once

#include <vector>

#include "quorem/elementwise.h"

namespace quorem::ops {

/// The mean from which deviations are taken, with its axes kept. It is exact for equal values,
/// where a plain mean's rounding would pass for a spread. `x` is float32 or float64.
Tensor center(const Tensor& x, const std::vector<int>& axes);

/// The root of a variance. It has no slope at zero, where its gradient is zero, as in PyTorch.
inline Tensor deviation(const Tensor& variance) { return where(variance == 0, 0, sqrt(variance)); }

}  // namespace quorem::ops
