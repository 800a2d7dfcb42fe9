#pragma once

#include <cstdint>
#include <initializer_list>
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

/// What lies beyond the ends of `1 2 3`.
enum class PadMode : uint8_t {
  Edge,       // 1 1 | 1 2 3 | 3 3
  Reflect,    // 3 2 | 1 2 3 | 2 1
  Symmetric,  // 2 1 | 1 2 3 | 3 2
  Wrap,       // 2 3 | 1 2 3 | 1 2
};
/// A view. The widths may be greater than the axis.
Tensor pad(const Tensor& x, const SizePairs& widths, PadMode mode);

Shape broadcast_shapes(const std::vector<Shape>& shapes);
Tensor broadcast_to(const Tensor& x, const Shape& shape);
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);
Tensor expand_dims(const Tensor& x, int axis = 0);
/// `axes` are those of the result that are new.
Tensor expand_dims(const Tensor& x, const std::vector<int>& axes);
Tensor atleast_1d(const Tensor& x);
/// A vector becomes a row.
Tensor atleast_2d(const Tensor& x);
/// As `atleast_2d`, and then a matrix gains a last axis.
Tensor atleast_3d(const Tensor& x);
/// Merges the axes from `first` to `last`, both included.
Tensor flatten(const Tensor& x, int first = 0, int last = -1);
inline Tensor ravel(const Tensor& x) { return flatten(x); }
inline Tensor swapaxes(const Tensor& x, int first, int second, Caller caller = {}) {
  return x.transpose(first, second, caller);
}
/// By default, drops every axis of size 1.
Tensor squeeze(const Tensor& x, const Axes& axes = {});
Tensor moveaxis(const Tensor& x, const std::vector<int>& source,
                const std::vector<int>& destination);
Tensor matrix_transpose(const Tensor& x);
/// Each of `axes`, by default all, counts the windows that fit; an axis within the window is
/// appended for it. An axis may be given more than once.
Tensor sliding_window_view(const Tensor& x, const Shape& window, const Axes& axes = {});

Tensor concat(const std::vector<Tensor>& tensors, int axis = 0);
Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);
/// Joins along axis 1, or along the only axis of vectors.
Tensor hstack(const std::vector<Tensor>& tensors);
/// Joins along axis 0, taking a vector as a row.
Tensor vstack(const std::vector<Tensor>& tensors);
std::vector<Tensor> unstack(const Tensor& x, int axis = 0);
/// Into equal parts.
std::vector<Tensor> split(const Tensor& x, int64_t sections, int axis = 0);
/// The slices `[:a]`, `[a:b]`, ... `[z:]`.
std::vector<Tensor> split(const Tensor& x, const std::vector<Size>& positions, int axis = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<Size> positions,
                                 int axis = 0) {
  return split(x, std::vector(positions), axis);
}
/// Into parts of which the first few may be one element longer than the rest.
std::vector<Tensor> array_split(const Tensor& x, int64_t sections, int axis = 0);

/// One shift for each axis, or one for all. With no axes, rolls the flattened tensor.
Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts, const Axes& axes = {});
Tensor tile(const Tensor& x, const Shape& repetitions);
/// Repeats each element. With no axis, those of the flattened tensor.
Tensor repeat(const Tensor& x, const Size& repeats, std::optional<int> axis = {});
/// With a count for each element, or one for all. The counts are computed at once.
Tensor repeat(const Tensor& x, const Tensor& repeats, std::optional<int> axis = {});

// Negative indices count from the end. One out of range throws IndexError when the result is
// computed.

/// Replaces `axis` by the axes of `indices`. With no axis, takes from the flattened tensor.
Tensor take(const Tensor& x, const Tensor& indices, std::optional<int> axis = {});
/// The two have one rank, and broadcast off `axis`.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis = -1);

}  // namespace quorem
