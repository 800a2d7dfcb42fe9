#pragma once

#include <vector>

#include "quorem/tensor.h"

namespace quorem::ops {

struct AxisIndices {
  int axis;
  Tensor indices;
};

/// NumPy's advanced indexing. The indices broadcast together, and their axes replace the indexed
/// ones, which are sorted, starting at `position` in the result.
Tensor take_cells(const Tensor& x, const std::vector<AxisIndices>& picks, int position);

/// graph::Scatter's sum, for any dtype but bool, and accurate however many indices are equal.
Tensor scatter_sum(const Tensor& base, const Tensor& indices, const Tensor& values, int axis,
                   bool checked = true);

}  // namespace quorem::ops
