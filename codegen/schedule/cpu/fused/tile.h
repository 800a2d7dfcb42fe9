#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "codegen/schedule/common/stream.h"
#include "codegen/schedule/common/workspace.h"

namespace quorem::codegen {

/// The tiling of a fused kernel's rows, and the scratch that each row needs.
struct FusedLayout {
  /// One tile for each shared loop, of which at most one is more than a single row.
  Tiling tiling;
  std::optional<Stream> stream;
  /// The iterations of the stream's loop in one chunk.
  int64_t chunk = 0;
  /// The elements that a row has in each array of scratch.
  std::map<int, double> elements;
  double row_bytes = 0;
};

/// Writes the definitions of `stage` for one tile of its rows.
void write_tile(Workspace& workspace, const Stage& stage, const FusedLayout& layout,
                const IterationDomain& tile);

}  // namespace quorem::codegen
