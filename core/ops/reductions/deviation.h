#pragma once

#include "quorem/elementwise.h"

namespace quorem::ops {

/// The root of a variance. It has no slope at zero, where its gradient is zero, as in PyTorch.
inline Tensor deviation(const Tensor& variance) { return where(variance == 0, 0, sqrt(variance)); }

}  // namespace quorem::ops
