#pragma once

#include <vector>

#include "codegen/ir/stage/stage.h"

namespace quorem::fusion {

/// Copy elision: drops each copy of a whole array that is dead afterwards, and gives the
/// destination its memory, so that an assignment costs only the elements that it writes.
/// `expendable` says which arrays may be overwritten. Returns, for each array, the one whose memory
/// it takes over, or -1.
std::vector<int> update_in_place(codegen::Pipeline& pipeline, const std::vector<bool>& expendable);

}  // namespace quorem::fusion
