#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::algebra {

/// Carries masks on positions through the arrays that follow from a contraction. Forwards, an array
/// whose hidden elements are a constant leaves that mask to its readers. Backwards, elements that
/// every reader hides are not computed. So `softmax(q @ k + mask) @ v` skips what the mask hides.
void propagate_masks(codegen::Pipeline& pipeline, const std::vector<bool>& kept);

}  // namespace quorem::algebra
