#pragma once

#include <string_view>
#include <vector>

#include "quorem/tensor.h"

namespace quorem::ops {

/// Labels are less than this, which is enough for two tensors of the greatest rank.
constexpr int kLabelCount = 128;

/// A tensor with a label for each axis.
struct Labelled {
  Tensor tensor;
  std::vector<int> labels;
};

/// The product of `factors`, with an axis for each label of `output`, summed over all the others.
/// Axes that share a label have one size or size 1, and no factor has a label twice.
Tensor sum_of_products(std::string_view operation, std::vector<Labelled> factors,
                       const std::vector<int>& output);

}  // namespace quorem::ops
