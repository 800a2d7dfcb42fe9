#pragma once

#include <optional>

#include "codegen/schedule/common/workspace.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

/// Passes over a row that is in the cache would leave memory idle. So the map among them that does
/// the most arithmetic fetches, as it goes, the rows that the stage reads and writes next.
struct RowFetcher {
  const Definition* original = nullptr;
  Definition normalised;
  Blocking blocking;
};

/// For a stage that runs one `row` at a time. Tells the workspace which arrays are taken care of.
std::optional<RowFetcher> choose_row_fetcher(Workspace& workspace, const Stage& stage,
                                             const IterationDomain& row);

}  // namespace quorem::codegen
