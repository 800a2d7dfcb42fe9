// Kinks are written with `where`, which keeps NaN and gives PyTorch's gradient at the kink itself.

#include <cmath>
#include <numbers>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/exponentials.h"
#include "core/nn/gradient_rules.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

using primitives::constant_like;

template <class Function>
Tensor in_floats(const Tensor& input, const Function& function) {
  const Precision precision(input.dtype());
  return precision.round(function(precision.widen(input)));
}

Tensor between(const Tensor& x, const Operand& least, const Operand& most) {
  return where(x <= least, least, where(x >= most, most, x));
}

Tensor ramp(const Tensor& x) {
  const Tensor six = constant_like(x, 6);
  return between(x + constant_like(x, 3), 0, six) / six;
}

Tensor exponential_unit(const Tensor& x, const Operand& alpha) {
  const Tensor is_positive = x > 0;
  return where(is_positive, x, multiply(expm1(where(is_positive, 0, x)), alpha));
}

}  // namespace

Tensor relu(const Tensor& input) {
  const Tensor zero = constant_like(input, 0);
  return where(input <= zero, zero, input);
}

Tensor relu6(const Tensor& input) {
  return between(input, constant_like(input, 0), constant_like(input, 6));
}

Tensor leaky_relu(const Tensor& input, double negative_slope) {
  return in_floats(input, [&](const Tensor& x) { return where(x > 0, x, x * negative_slope); });
}

Tensor elu(const Tensor& input, double alpha) {
  return in_floats(input, [&](const Tensor& x) { return exponential_unit(x, alpha); });
}

Tensor selu(const Tensor& input) {
  return in_floats(input, [](const Tensor& x) {
    return exponential_unit(x, constant_like(x, 1.6732632423543772)) *
           constant_like(x, 1.0507009873554805);
  });
}

Tensor gelu(const Tensor& input, GeluApproximation approximate) {
  return in_floats(input, [&](const Tensor& x) {
    const auto constant = [&x](double value) { return constant_like(x, value); };
    const double slope = std::sqrt(2 / std::numbers::pi);
    const Tensor step = approximate == GeluApproximation::Tanh
                            ? tanh(x * (constant(slope) + constant(slope * 0.044715) * (x * x)))
                            : erf(x * constant(std::numbers::sqrt2 / 2));
    return x * constant(0.5) * (1 + step);
  });
}

Tensor sigmoid(const Tensor& input) {
  const Tensor chance = in_floats(input, logistic);
  // The derivative of log overflows at a subnormal, though its product with this function's
  // derivative is about 1. So the cotangent is saturated there.
  return with_gradient(chance, [chance](const Tensor& g) {
    return where(chance < finfo(chance.dtype()).smallest_normal, saturated(g, chance.dtype()), g);
  });
}

Tensor logsigmoid(const Tensor& input) {
  return in_floats(input, [](const Tensor& x) { return -log_one_plus_exp(-x); });
}

Tensor silu(const Tensor& input) {
  return in_floats(input, [](const Tensor& x) { return x * logistic(x); });
}

Tensor mish(const Tensor& input) {
  return in_floats(input, [](const Tensor& x) { return x * tanh(log_one_plus_exp(x)); });
}

Tensor softplus(const Tensor& input, double beta, double threshold) {
  return in_floats(input, [&](const Tensor& x) {
    if (beta == 1) return where(x > threshold, x, log_one_plus_exp(x));
    const Tensor steeper = x * beta;
    return where(steeper > threshold, x, log_one_plus_exp(steeper) / beta);
  });
}

Tensor hardtanh(const Tensor& input, double min_val, double max_val) {
  if (!(min_val <= max_val)) {
    throw std::invalid_argument("hardtanh: min_val must be at most max_val");
  }
  return in_floats(input, [&](const Tensor& x) { return between(x, min_val, max_val); });
}

Tensor hardsigmoid(const Tensor& input) { return in_floats(input, ramp); }

Tensor hardswish(const Tensor& input) {
  return in_floats(input, [](const Tensor& x) { return x * ramp(x); });
}

Tensor glu(const Tensor& input, int dim) {
  const ops::OperationScope scope("glu");
  const int axis = ops::resolve_axis("glu", dim, input.shape());
  const Size& size = input.shape(axis);
  const Size half = symbolic::simplify(floor_divide(size, 2));
  if (!graph::provably_equal(half * 2, size)) {
    throw ShapeError(message(ops::heading("glu"), "axis ", axis, " of shape ", input.shape(),
                             " is cut in halves, so its size must be even"));
  }
  return in_floats(input, [&](const Tensor& x) {
    return primitives::narrow(x, axis, 0, half) *
           logistic(primitives::narrow(x, axis, half, half * 2));
  });
}

Tensor softmax(const Tensor& input, int dim) {
  const int axis = ops::resolve_axis("softmax", dim, input.shape());
  return in_floats(input, [axis](const Tensor& x) {
    const Tensor weights = exp(minus_max(x, axis));
    // A division for each element would take as long as the exponential.
    return weights * reciprocal(sum(weights, axis, true));
  });
}

Tensor log_softmax(const Tensor& input, int dim) {
  const int axis = ops::resolve_axis("log_softmax", dim, input.shape());
  return in_floats(input, [axis](const Tensor& x) {
    const Tensor shifted = minus_max(x, axis);
    return shifted - log(sum(exp(shifted), axis, true));
  });
}

}  // namespace quorem::nn
