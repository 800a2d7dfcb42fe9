#pragma once

#include <optional>

#include "quorem/tensor.h"

namespace quorem {

// Unless told a dtype, these widen bools and integers to 64 bits. Half types accumulate in float32.

/// Only a tensor with one axis may leave `axis` out. With `include_initial`, the result begins with
/// a 0, or a 1, and is one element longer.
Tensor cumulative_sum(const Tensor& x, std::optional<int> axis = {},
                      std::optional<DType> dtype = {}, bool include_initial = false);
Tensor cumulative_prod(const Tensor& x, std::optional<int> axis = {},
                       std::optional<DType> dtype = {}, bool include_initial = false);

/// NumPy's spellings, which with no axis go along the flattened tensor.
Tensor cumsum(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});
Tensor cumprod(const Tensor& x, std::optional<int> axis = {}, std::optional<DType> dtype = {});

/// These two keep the dtype, and let NaN win. The gradient goes to the latest of tied elements.
Tensor cumulative_max(const Tensor& x, std::optional<int> axis = {});
Tensor cumulative_min(const Tensor& x, std::optional<int> axis = {});

/// `x`, with each value added to the element that `take_along_axis` would read for its index. The
/// indices have the rank of `x`, and broadcast with the values, and with `x` off `axis`. One out of
/// range throws IndexError when the result is computed.
Tensor scatter_add(const Tensor& x, const Tensor& indices, const Operand& values, int axis = -1);

}  // namespace quorem
