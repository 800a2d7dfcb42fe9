#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "codegen/schedule/common/stream.h"
#include "codegen/schedule/gpu/tiles/product.h"

// Which fused stages can be streamed through register tiles, as FlashAttention is, and in what
// tiles. A workgroup takes a tile of a stage's rows, and goes along them a chunk at a time. All of
// the stage's scratch is then in registers.

namespace quorem::codegen::gpu {

struct StreamPlan {
  /// Whether `expression` reads an array that is in registers.
  bool reads_registers(Expression expression) const;
  /// A definition's loops, without the batch and the rows.
  std::vector<Index> own_loops(const Definition& definition) const;
  /// The columns of the tile of a definition's values.
  TileSide columns_of(const Definition& definition, const Stream& pass) const;
  Shape task_shape() const;

  std::vector<Index> batch;
  TileSide rows;
  /// The columns of a chunk. Each pass has its own loop for them.
  TileSide chunk;
  /// One, or two if the weights of a softmax must be final before they are summed.
  std::vector<Stream> passes;
  /// The arrays that the kernel keeps in registers. It stores any others that it defines.
  std::set<int> registers;
  /// By their sums. Their sides are not placed.
  std::map<Expression, TileProduct> products;
  SharedArrays arrays;
};

/// A plan for each kernel of the stage, or none if it cannot be streamed. Accesses must be flat.
///
/// A stage that reduces matrices along both sides takes a kernel for each side, so that no two
/// workgroups add to one element.
std::vector<StreamPlan> plan_streams(Pipeline& pipeline, const Stage& stage, const Target& target);

}  // namespace quorem::codegen::gpu
