#pragma once

#include <string_view>
#include <vector>

#include "quorem/tensor.h"

/// What the ops that read and write by tensors of indices share.
namespace quorem::ops {

/// As int64. Throws unless they are integers on the device of `x`.
Tensor as_indices(std::string_view operation, const Tensor& x, const Tensor& indices);

/// Computes int64 indices and throws IndexError if one is outside the axis. If they or the size
/// have no value yet, it does nothing and returns false.
bool check_now(std::string_view operation, const Tensor& indices, int axis, const Size& size);

/// `indices` for `axis` of `x`, with a range check of their own if another axis may be empty, since
/// broadcasting them over it would leave nothing to check.
Tensor kept_in_sight(const Tensor& indices, const Tensor& x, int axis);

/// For ops whose result has a data-dependent shape: throws, with `advice`, if `x` has no value yet.
void require_value(std::string_view operation, const Tensor& x, std::string_view advice);

/// Where the flattened mask is true. Computes it.
Tensor true_positions(const Tensor& mask);

/// Replaces `axis` by the axes of int64 indices. See graph::Gather for `checked`.
Tensor take_along(const Tensor& x, const Tensor& indices, int axis, bool checked);

struct AxisIndices {
  int axis;
  Tensor indices;
  /// False if they are known to be in range.
  bool checked = true;
};

// NumPy's advanced indexing. The indices broadcast together, and their axes replace the indexed
// ones, which are sorted, starting at `position` in the result.

Tensor take_elements(const Tensor& x, std::vector<AxisIndices> picks, int position);
/// `x`, with `values` where `take_elements` would read.
Tensor put_elements(const Tensor& x, std::vector<AxisIndices> picks, int position,
                    const Tensor& values);

/// Broadcasts the right side of an assignment, which may have extra leading axes of size 1.
Tensor as_assigned(Tensor values, const Shape& shape);

}  // namespace quorem::ops
