#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::algebra {

/// Loop rerolling: a sum of contractions that differ only by evenly spaced offsets becomes one,
/// with more loops. So `sum(x[i, c] * w[c, 0]) + sum(x[i + 1, c] * w[c, 1]) + ...` is a
/// convolution.
void reroll_sums(codegen::Pipeline& pipeline, const std::vector<bool>& kept);

}  // namespace quorem::algebra
