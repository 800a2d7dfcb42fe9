#pragma once

#include <span>
#include <vector>

#include "core/compiler/recomputation/loop_space.h"

namespace quorem::recomputation {

/// A stage that computes a family's matrices in scratch, and reduces them for some readers.
struct TiledStage {
  codegen::Stage stage;
  /// For each of those readers, what is left of it to run afterwards. Its value is null if nothing
  /// is.
  std::vector<codegen::Definition> epilogues;
};

/// `chosen` are positions among the readers.
TiledStage make_tiled_stage(codegen::Pipeline& pipeline, const Family& family,
                            const LoopSpace& space, std::span<const size_t> chosen);

}  // namespace quorem::recomputation
