#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "quorem/gradients.h"
#include "quorem/tensor.h"

// Batching, forward mode and rematerialisation, as in JAX. They compose with each other, with
// `grad` and `jit`, and with loops. See docs/transforms.md.

namespace quorem {

/// The axis that `vmap` maps: a position, a role, or `std::nullopt` for none.
using MappedAxis = std::optional<std::variant<int, std::string>>;

/// A list of axes has one entry for each tensor, or one for all.
struct VmapOptions {
  std::vector<MappedAxis> in_axes = {0};
  /// A role puts the axis first, and names it.
  std::vector<MappedAxis> out_axes = {0};
  /// Needed only if no argument is mapped.
  std::optional<Size> axis_size;
};

/// What a function returned, and the derivative of that along one direction.
struct Jvp {
  std::vector<Tensor> results;
  std::vector<Tensor> tangents;
};

/// Forward mode. The primals are floats, and each tangent has its primal's shape. Within the call,
/// reading a float that depends on a primal throws std::logic_error.
Jvp jvp(const TensorFunction& function, const std::vector<Tensor>& primals,
        const std::vector<Tensor>& tangents);

namespace detail {

/// `options.out_axes` is read once `function` has returned.
std::vector<Tensor> vmap(const TensorFunction& function, const std::vector<Tensor>& arguments,
                         const VmapOptions& options);
std::vector<Tensor> checkpoint(const TensorFunction& function,
                               const std::vector<Tensor>& arguments);
/// These return, for each result in turn, its Jacobian by each argument.
std::vector<Tensor> jacfwd(const TensorFunction& function, const std::vector<Tensor>& arguments);
std::vector<Tensor> jacrev(const TensorFunction& function, const std::vector<Tensor>& arguments);

/// Wraps a function of tensors, or of one vector of them, that returns a tensor or a vector.
template <class Function, class Transform>
auto transformed(Function function, Transform transform) {
  return [function = std::move(function),
          transform = std::move(transform)]<class... Arguments>(const Arguments&... arguments) {
    const TensorFunction flat = [&](const std::vector<Tensor>& x) {
      if constexpr ((std::same_as<Arguments, Tensor> && ...)) {
        return [&]<size_t... Positions>(std::index_sequence<Positions...>) {
          return std::vector<Tensor>{function(x[Positions]...)};
        }(std::index_sequence_for<Arguments...>());
      } else {
        return std::vector<Tensor>{function(x)};
      }
    };
    std::vector<Tensor> results = transform(flat, std::vector<Tensor>{arguments...});
    if constexpr (std::same_as<std::invoke_result_t<Function, const Arguments&...>, Tensor>) {
      return std::move(results.front());
    } else {
      return results;
    }
  };
}

template <class Function, class Transform>
auto by_first(Function function, Transform transform) {
  return [function = std::move(function), transform](const Tensor& first, const auto&... rest) {
    const auto flat = [&](const std::vector<Tensor>& x) {
      return std::vector<Tensor>{function(x.front(), rest...)};
    };
    return transform(flat, {first}).front();
  };
}

}  // namespace detail

/// Maps `function` over an axis of its arguments. It takes tensors or one vector of them, returns a
/// tensor or a vector, and is called once, on tensors that lack that axis and have no values.
template <class Function>
auto vmap(Function function, VmapOptions options = {}) {
  return detail::transformed(std::move(function),
                             [options = std::move(options)](const auto& flat, const auto& x) {
                               return detail::vmap(flat, x, options);
                             });
}

/// The same function, whose gradient computes its intermediate values again instead of keeping
/// them.
template <class Function>
auto checkpoint(Function function) {
  return detail::transformed(std::move(function), &detail::checkpoint);
}

/// The Jacobian of a function that returns a tensor, by its first argument, in forward mode. Its
/// shape is the result's and then the argument's.
template <class Function>
auto jacfwd(Function function) {
  return detail::by_first(std::move(function), &detail::jacfwd);
}

/// The same in reverse mode, which is faster if the result is smaller than the argument.
template <class Function>
auto jacrev(Function function) {
  return detail::by_first(std::move(function), &detail::jacrev);
}

/// `jacrev`.
template <class Function>
auto jacobian(Function function) {
  return jacrev(std::move(function));
}

/// `jacfwd` of `jacrev`.
template <class Function>
auto hessian(Function function) {
  return jacfwd(jacrev(std::move(function)));
}

}  // namespace quorem
