#pragma once

#include <vector>

#include "codegen/schedule/common/stream.h"
#include "codegen/schedule/common/workspace.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

/// Emits one step of online softmax, as in flash attention, for one `chunk` of `along`: updates the
/// running maxima, sets the rescale factors, and replaces the scores by `exp(score - running max)`.
/// The last of `rows` is the tiled loop. `fetches` are prefetched for each value of `along`.
void write_online_softmax(Workspace& workspace, const OnlineSoftmax& softmax,
                          const std::vector<Index>& rows, const Index& along,
                          const IterationDomain& chunk, std::vector<Fetch> fetches);

}  // namespace quorem::codegen
