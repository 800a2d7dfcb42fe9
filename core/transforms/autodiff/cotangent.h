#pragma once

#include <optional>
#include <vector>

#include "quorem/tensor.h"

namespace quorem::gradients {

/// The cotangent (adjoint) of one node: `where(mask, value * factor, 0)`, summed over its last
/// axes. The parts stay apart for as long as that leads to a better graph, such as one contraction.
struct Cotangent {
  Tensor value;
  std::optional<Tensor> factor;
  std::optional<Tensor> mask;
  /// How many axes the parts have beyond the node's.
  int summed = 0;
  /// Whether elements within the mask may be structural zeros: zero because the result never used
  /// them. Like those outside the mask, they stay zero even times an infinite or NaN derivative.
  bool has_structural_zeros = false;
  /// The node is the term of a sum.
  bool is_term = false;

  bool any_structural_zeros() const { return has_structural_zeros || mask.has_value(); }
  /// Whether it is only a value, and perhaps a mask.
  bool is_elementwise() const { return !factor && summed == 0; }
  /// Combines the parts into one tensor of the node's shape.
  Tensor total() const;
  /// The same cotangent, with its parts combined into `value`.
  Cotangent settled() const {
    return {.value = total(), .has_structural_zeros = any_structural_zeros()};
  }
};

/// `x` where `condition` holds, and zero elsewhere.
Tensor only_where(const Tensor& condition, const Tensor& x);
/// The axes stay, with size 1.
Tensor sum_along(const Tensor& x, const std::vector<int>& axes);

}  // namespace quorem::gradients
