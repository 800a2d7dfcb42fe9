#pragma once

#include "quorem/tensor.h"

/// From uniform numbers to other distributions.
///
/// They are made of sums, products and bit operations alone, each rounded by itself, so their bits
/// are the same on every device. `log` and `sqrt` differ in the last place between devices, and may
/// improve between releases; either would change the stream of a seed.
namespace quorem::random {

/// A standard normal number in float64, from two uniform ones strictly between 0 and 1.
Tensor box_muller(const Tensor& u, const Tensor& v);

// These are in float32, to a few parts in ten million.

/// The standard normal's quantile at `(1 + u)/2`, for `|u| <= 1 - 2^-24`.
Tensor normal_quantile(const Tensor& u);
/// `-log(-log(u))`, for a normal number `0 < u < 1`.
Tensor gumbel_quantile(const Tensor& u);

/// `exp(x)` for `x <= 0`. It is 0 below -64, and for NaN.
Tensor exponential(const Tensor& x);

}  // namespace quorem::random
