#pragma once

#include <vector>

#include "quorem/tensor.h"

// No primitive multiplies complex numbers along an axis, so these are trees of elementwise
// products.

namespace quorem::ops {

/// The axes stay, with size 1.
Tensor complex_product(Tensor x, const std::vector<int>& axes);
Tensor complex_running_product(const Tensor& x, int axis);

}  // namespace quorem::ops
