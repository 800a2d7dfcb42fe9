#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

inline Tensor reshape(const Tensor& x, const Shape& shape, Caller caller = {}) {
  return x.reshape(shape, caller);
}
inline Tensor permute_dims(const Tensor& x, const std::vector<int>& axes, Caller caller = {}) {
  return x.permute(axes, caller);
}
inline Tensor flip(const Tensor& x, const Axes& axes = {}) { return x.flip(axes); }
inline Tensor pad(const Tensor& x, const SizePairs& widths, const Scalar& value = 0) {
  return x.pad(widths, value);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape);
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);
Tensor expand_dims(const Tensor& x, int axis = 0);
/// By default, drops every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = {});
Tensor moveaxis(const Tensor& x, const std::vector<int>& source,
                const std::vector<int>& destination);
Tensor matrix_transpose(const Tensor& x);

Tensor concat(const std::vector<Tensor>& tensors, int axis = 0);
Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);
std::vector<Tensor> unstack(const Tensor& x, int axis = 0);

/// One shift for each axis, or one for all. With no axes, rolls the flattened tensor.
Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts, const Axes& axes = {});
Tensor tile(const Tensor& x, const Shape& repetitions);
/// Repeats each element. With no axis, those of the flattened tensor.
Tensor repeat(const Tensor& x, const Size& repeats, std::optional<int> axis = {});

// Negative indices count from the end. One out of range throws IndexError when the result is
// computed.

/// Replaces `axis` by the axes of `indices`. With no axis, takes from the flattened tensor.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});
/// The two have one rank, and broadcast off `axis`.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1);

}  // namespace quorem
