#pragma once

#include <optional>

#include "codegen/schedule/common/workspace.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

/// Prefetching in a fused kernel. Memory would be idle during the passes over a cached row, so the
/// elementwise pass with the most arithmetic prefetches the rows that are read and written next.
struct RowFetcher {
  const Definition* original = nullptr;
  Definition normalised;
  Blocking blocking;
};

/// For a stage that runs one `row` at a time. Marks the arrays as prefetched in the workspace.
std::optional<RowFetcher> choose_row_fetcher(Workspace& workspace, const Stage& stage,
                                             const IterationDomain& row);

}  // namespace quorem::codegen
