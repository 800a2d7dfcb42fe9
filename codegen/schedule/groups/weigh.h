#pragma once

#include <vector>

#include "codegen/schedule/groups/stream.h"
#include "codegen/schedule/strategies/blocking.h"
#include "codegen/schedule/workspace.h"

namespace quorem::codegen {

/// Raises the peaks to those of one `chunk` of `along`, sets the decays, and turns the scores into
/// weights. The last of `rows` is the tiled loop. `fetches` are made for each value of `along`.
void weigh(Workspace& workspace, const Weighing& weighing, const std::vector<Index>& rows,
           const Index& along, const Domain& chunk, std::vector<Fetch> fetches);

}  // namespace quorem::codegen
