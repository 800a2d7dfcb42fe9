#pragma once

#include "quorem/tensor.h"

namespace quorem::ops {

/// graph::Scatter's sum, for any dtype but bool, and accurate however many indices are equal.
Tensor scatter_sum(const Tensor& base, const Tensor& indices, const Tensor& values, int axis,
                   bool checked = true);

}  // namespace quorem::ops
