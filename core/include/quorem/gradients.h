#pragma once

#include <concepts>
#include <functional>
#include <utility>
#include <vector>

#include "quorem/tensor.h"

// Gradients are lazy tensors like any other, so they fuse, `jit` and differentiate again. See
// docs/training.md.

namespace quorem {

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// What a function returned, and its derivative there.
struct Vjp {
  std::vector<Tensor> results;
  /// Takes a cotangent for each result, and gives one for each argument.
  TensorFunction pullback;
};

/// Calls `function` once. The arguments are floats, and their cotangents have their shapes, dtypes
/// and roles. Within the call, reading a float that depends on one throws std::logic_error.
Vjp vjp(const TensorFunction& function, const std::vector<Tensor>& arguments);

/// The same values, which no gradient passes through.
Tensor stop_gradient(const Tensor& x);

/// `function`, with `forward` called in its place wherever an argument is being differentiated.
/// `forward` may call the returned function, which higher derivatives then use.
TensorFunction custom_vjp(TensorFunction function,
                          std::function<Vjp(const std::vector<Tensor>&)> forward);

namespace detail {

std::pair<Tensor, std::vector<Tensor>> value_and_grad(
    const std::function<Tensor(const std::vector<Tensor>&)>& function,
    const std::vector<Tensor>& arguments);

}  // namespace detail

/// `function` returns one float, of shape (). Its first argument, a tensor or a vector of them, is
/// the one to differentiate by. The new function returns a pair of the value and the gradient.
template <class Function>
auto value_and_grad(Function function) {
  return [function = std::move(function)]<class First>(const First& first, const auto&... rest) {
    if constexpr (std::same_as<First, Tensor>) {
      const auto [value, gradients] = detail::value_and_grad(
          [&](const std::vector<Tensor>& x) { return function(x.front(), rest...); }, {first});
      return std::pair(value, gradients.front());
    } else {
      return detail::value_and_grad(
          [&](const std::vector<Tensor>& x) { return function(x, rest...); }, first);
    }
  };
}

/// As `value_and_grad`, without the value.
template <class Function>
auto grad(Function function) {
  return [both = value_and_grad(std::move(function))](const auto&... arguments) {
    return both(arguments...).second;
  };
}

}  // namespace quorem
