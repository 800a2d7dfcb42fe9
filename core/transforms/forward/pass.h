#pragma once

#include <span>
#include <vector>

#include "core/tensor/tape.h"
#include "core/transforms/forward/rules.h"
#include "core/transforms/substitution.h"

namespace quorem::forward {

/// One forward walk of a tape that has stopped recording: the tangents of `results`, given those of
/// `arguments`. A loop that carries tangents computes its results too, and is added to `loops`.
Tangents push_forward(const gradients::Tape& tape, std::span<const Tensor> arguments,
                      const Tangents& tangents, std::span<const Tensor> results,
                      std::vector<transforms::Replacement>& loops);

}  // namespace quorem::forward
