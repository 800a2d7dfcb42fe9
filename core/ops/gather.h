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

}  // namespace quorem::ops
