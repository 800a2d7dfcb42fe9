#include "core/nn/exponentials.h"

#include "core/tensor/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/gradients.h"

namespace quorem::nn {
namespace {

/// `exp(-|x|)`. With `abs`, the gradients of its users would be wrong at 0.
Tensor decay(const Tensor& x) { return exp(where(x > 0, -x, x)); }

}  // namespace

Tensor minus_max(const Tensor& x, int axis) {
  return x - primitives::reduce(codegen::Operation::Maximum, stop_gradient(x), {axis});
}

Tensor logistic(const Tensor& x) {
  const Tensor small = decay(x);
  return where(x > 0, 1, small) / (1 + small);
}

Tensor log_one_plus_exp(const Tensor& x) { return where(x > 0, x, 0) + log1p(decay(x)); }

}  // namespace quorem::nn
