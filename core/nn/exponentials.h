#pragma once

#include "quorem/tensor.h"

/// Forms in which neither a value nor its gradient overflows. They take float32 or float64.
namespace quorem::nn {

/// `x` less its largest value along `axis`, which takes no gradient.
Tensor minus_max(const Tensor& x, int axis);
/// `1/(1 + exp(-x))`.
Tensor logistic(const Tensor& x);
/// `log(1 + exp(x))`.
Tensor log_one_plus_exp(const Tensor& x);

}  // namespace quorem::nn
