#pragma once

#include <span>
#include <vector>

#include "quorem/tensor.h"

namespace quorem::transforms {

/// Two tensors with the same values. `after` may depend only on the `before` of earlier ones.
struct Replacement {
  Tensor before;
  Tensor after;
};

/// `tensors`, with the same values and roles, as computed from each `after` and not its `before`.
/// The nodes that this copies go on no tape.
std::vector<Tensor> substitute(std::span<const Tensor> tensors,
                               std::span<const Replacement> replacements);

}  // namespace quorem::transforms
