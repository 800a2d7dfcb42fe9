#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::fusion {

/// Drops each copy of a whole array that nothing reads afterwards, by giving its destination the
/// same memory. That is what makes an assignment cost only its own elements. `expendable` says
/// which arrays may be overwritten. Returns, for each array, the one whose memory it takes over, or
/// -1.
std::vector<int> update_in_place(codegen::Pipeline& pipeline, const std::vector<bool>& expendable);

}  // namespace quorem::fusion
