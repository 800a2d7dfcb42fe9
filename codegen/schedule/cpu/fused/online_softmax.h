#pragma once

#include <vector>

#include "codegen/schedule/common/workspace.h"
#include "codegen/schedule/cpu/fused/stream.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

/// Raises the running maxima to those of one `chunk` of `along`, sets the rescale factors, and
/// turns the scores into weights. The last of `rows` is the tiled loop. `fetches` are made for each
/// value of `along`.
void write_online_softmax(Workspace& workspace, const OnlineSoftmax& softmax,
                          const std::vector<Index>& rows, const Index& along,
                          const IterationDomain& chunk, std::vector<Fetch> fetches);

}  // namespace quorem::codegen
