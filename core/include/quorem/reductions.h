#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>

#include "quorem/tensor.h"

namespace quorem {

// Half types accumulate in float32 and round once. `axes` may be roles, even within a pack.

/// Unless told a dtype, these two widen bools and integers to 64 bits.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
           std::optional<DType> dtype = {});
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false,
            std::optional<DType> dtype = {});

/// These four let NaN win, and throw ShapeError for an empty axis.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmax(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, std::optional<int> axis = {}, bool keepdims = false);

namespace detail {
Tensor position_in_role(bool of_largest, const Tensor& x, const std::string& role, bool keepdims);
}
template <std::convertible_to<std::string_view> Role>
Tensor argmax(const Tensor& x, const Role& role, bool keepdims = false) {
  return detail::position_in_role(true, x, std::string(role), keepdims);
}
template <std::convertible_to<std::string_view> Role>
Tensor argmin(const Tensor& x, const Role& role, bool keepdims = false) {
  return detail::position_in_role(false, x, std::string(role), keepdims);
}

Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// These two give a 0-d bool. Tensors of two shapes are not equal.
Tensor allclose(const Operand& x1, const Operand& x2, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false);
Tensor array_equal(const Tensor& x1, const Tensor& x2, bool equal_nan = false);

/// Each element less the one before it, `n` times over, after joining on what is given. Of bools,
/// whether they differ.
Tensor diff(const Tensor& x, int64_t n = 1, int axis = -1,
            const std::optional<Operand>& prepend = {}, const std::optional<Operand>& append = {});

/// These three give float32 for integers and bools. The standard's `std` is `stddev`, since its
/// name would hide the namespace.
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);

/// Leading axes broadcast, and either operand may be a vector.
Tensor matmul(const Tensor& x1, const Tensor& x2);

}  // namespace quorem
