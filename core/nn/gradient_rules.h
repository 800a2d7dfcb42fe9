#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/gradients.h"

namespace quorem::nn {

/// `x`, whose cotangent goes through `change` on its way back.
inline Tensor with_gradient(const Tensor& x, std::function<Tensor(const Tensor&)> change) {
  using Tensors = std::vector<Tensor>;
  const TensorFunction pullback = [change = std::move(change)](const Tensors& cotangents) {
    return Tensors{change(cotangents.front())};
  };
  const auto forward = [&](const Tensors& values) { return Vjp{values, pullback}; };
  return custom_vjp([](const Tensors& values) { return values; }, forward)({x}).front();
}

/// `x`, held within the finite values of `dtype`. NaN stays.
inline Tensor saturated(const Tensor& x, DType dtype) {
  const double most = finfo(dtype).max;
  return where(x > most, most, where(x < -most, -most, x));
}

}  // namespace quorem::nn
