#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/schedule/gpu/tiles/product.h"

// Tiled GEMM on the GPU, for any contraction: each workgroup computes one register tile. Accesses
// must be flat.

namespace quorem::codegen::gpu {

struct ContractionTiles {
  TileProduct product;
  std::vector<Index> batch;
  /// A longer sum is split by rfactor.
  double most_terms = 0;
};

/// Whether the definition is a contraction with enough reuse for tiles.
bool suits_tiles(const Definition& definition, const Target& target);

ContractionTiles choose_tiles(ExpressionPool& pool, const Definition& definition,
                              const Target& target);

Kernel write_contraction(Pipeline& pipeline, const Definition& definition, ContractionTiles tiles,
                         const Target& target, const std::string& name);

}  // namespace quorem::codegen::gpu
