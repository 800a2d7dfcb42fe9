#pragma once

#include <vector>

#include "core/tensor/control.h"
#include "core/transforms/forward/rules.h"
#include "core/transforms/substitution.h"

namespace quorem::forward {

/// The JVP of a loop or a branch: one of the same kind, with tangents beside the values. Returns
/// the tangents of the results that are `wanted`, and adds the values that it computes again to
/// `loops`.
Tangents through_control(const control::Record& record, const gradients::Tape::Entry& entry,
                         const Tangents& operands, const std::vector<bool>& wanted,
                         std::vector<transforms::Replacement>& loops);

}  // namespace quorem::forward
