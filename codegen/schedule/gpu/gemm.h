#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/stage/stage.h"

// Tiled GEMM on the GPU, for any contraction. A workgroup packs a *slab* of each factor, a few
// terms deep, into shared memory, so transposes, padding and windows need no special cases. Each
// invocation keeps a block of accumulators in registers. Accesses must be flat.

namespace quorem::codegen::gpu {

struct ContractionTiles {
  /// One factor, and the loops that only it uses.
  struct Side {
    Expression factor = nullptr;
    std::vector<Index> loops;
    /// Along this side: the invocations of a workgroup, and the accumulators that each holds.
    int invocations = 1;
    int held = 1;

    int tile() const { return invocations * held; }
  };

  /// The rows and then the columns, which neighbouring invocations store.
  std::array<Side, 2> sides;
  std::vector<Index> batch;
  /// The terms in a slab.
  int depth = 1;
  /// A longer sum is split by rfactor.
  double most_terms = 0;
};

/// Nothing for another kind of definition, or where there is too little reuse.
std::optional<ContractionTiles> choose_tiles(const Definition& definition, const Target& target);

Kernel write_contraction(Pipeline& pipeline, const Definition& definition,
                         const ContractionTiles& tiles, const Target& target,
                         const std::string& name);

}  // namespace quorem::codegen::gpu
