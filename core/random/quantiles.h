#pragma once

#include "quorem/tensor.h"

/// Inverse distribution functions in float32, to a few parts in ten million.
///
/// They are made of sums, products and bit operations alone, each rounded by itself, so their bits
/// are the same on every device. `log` and `sqrt` differ in the last place between devices, and may
/// improve between releases; either would change the stream of a seed.
namespace quorem::random {

/// The standard normal's quantile at `(1 + u)/2`, for `|u| <= 1 - 2^-24`.
Tensor normal_quantile(const Tensor& u);
/// `-log(-log(u))`, for a normal number `0 < u < 1`.
Tensor gumbel_quantile(const Tensor& u);

}  // namespace quorem::random
