#pragma once

#include <optional>
#include <vector>

#include "codegen/ir/block_layout.h"
#include "codegen/ir/stage/stage.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// A quantised matmul (GEMM or GEMV): a sum of products that runs along the quantised blocks of one
/// factor, the *weights*. The other factor is the *activations*.
struct BlockProduct {
  Definition definition;
  /// A load with a block format.
  Expression weights = nullptr;
  /// Either a load of whole Q8_0 blocks, or floats that decode nothing.
  Expression activations = nullptr;
  /// The loop of the sum.
  Index depth;
  /// A loop that only the weights use. Its extent is constant, and at least one SIMD vector.
  Index row;
  /// A loop that only the activations use, if there is one.
  std::optional<Index> token;
  /// The definition's other loops.
  std::vector<Index> batch;
  /// If the weights are one of several matrices, as an expert's are, the Lookup that picks it. Its
  /// position uses only loops of the batch.
  Expression selection = nullptr;

  const Layout& layout() const { return layout_of(weights->format.value()); }
};

/// Whether a factor of the definition's sum is read along whole blocks. Its accesses must be flat.
bool sums_along_blocks(const Definition& definition);

/// Nothing if the definition is no such product, or has too few rows.
std::optional<BlockProduct> as_block_product(Pipeline& pipeline, const Definition& definition,
                                             const Target& target);

/// The byte at which a load's first block starts, when the sum's loop is `depth`.
Index first_byte(Expression load, const Index& depth);

}  // namespace quorem::codegen
