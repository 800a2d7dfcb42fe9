#include <cmath>
#include <numbers>

#include "core/nn/precision.h"
#include "core/ops/checks.h"
#include "core/ops/primitives.h"
#include "quorem/elementwise.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

/// `x` less its largest value along `axis`, so that `exp` cannot overflow.
Tensor shifted(const Tensor& x, int axis) {
  return x - primitives::reduce(codegen::Operation::Maximum, x, {axis});
}

}  // namespace

Tensor relu(const Tensor& input) { return maximum(input, primitives::constant_like(input, 0)); }

Tensor gelu(const Tensor& input, GeluApproximation approximate) {
  const Precision precision(input.dtype());
  const Tensor x = precision.widen(input);
  const auto constant = [&x](double value) { return primitives::constant_like(x, value); };
  const double slope = std::sqrt(2 / std::numbers::pi);
  const Tensor step = approximate == GeluApproximation::Tanh
                          ? tanh(x * (constant(slope) + constant(slope * 0.044715) * (x * x)))
                          : erf(x * constant(std::numbers::sqrt2 / 2));
  return precision.round(x * constant(0.5) * (1 + step));
}

Tensor softmax(const Tensor& input, int dim) {
  const int axis = ops::resolve_axis("softmax", dim, input.shape());
  const Precision precision(input.dtype());
  const Tensor weights = exp(shifted(precision.widen(input), axis));
  return precision.round(weights / sum(weights, axis, true));
}

Tensor log_softmax(const Tensor& input, int dim) {
  const int axis = ops::resolve_axis("log_softmax", dim, input.shape());
  const Precision precision(input.dtype());
  const Tensor x = shifted(precision.widen(input), axis);
  return precision.round(x - log(sum(exp(x), axis, true)));
}

}  // namespace quorem::nn
