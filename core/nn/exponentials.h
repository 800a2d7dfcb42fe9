#pragma once

#include "quorem/tensor.h"

/// Numerically stable forms, in which no value or gradient overflows. They take float32 or float64.
namespace quorem::nn {

/// `x` less its largest value along `axis`, which takes no gradient.
Tensor minus_max(const Tensor& x, int axis);
/// `1/(1 + exp(-x))`.
Tensor logistic(const Tensor& x);
/// `log(1 + exp(x))`.
Tensor log_one_plus_exp(const Tensor& x);

}  // namespace quorem::nn
