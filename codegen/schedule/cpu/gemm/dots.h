#pragma once

#include <optional>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/strategies/strategy.h"

namespace quorem::codegen {

/// A skinny GEMM as inner products, with SIMD vectors along the reduction. Each result needs a
/// horizontal sum, but no lane is wasted on the narrow side, and the larger factor is not packed.
struct DotLayout {
  /// Which factor is the smaller.
  int narrow = 0;
  /// The larger factor's own loops, and the smaller's. The last of each is unrolled.
  std::vector<Index> rows;
  std::vector<Index> columns;
  int lanes = 1;
  int block_rows = 1;
  int block_columns = 1;
  /// Whether the smaller factor must first be packed, to be contiguous along the terms.
  bool packs = false;
  /// In multiply-adds.
  double cost = 0;
};

/// Nothing unless one side is narrow and the other factor is contiguous along the terms.
std::optional<DotLayout> lay_out_dots(const Definition& definition, const Factors& factors,
                                      const IterationDomain& domain, const Target& target);

std::unique_ptr<Strategy> dot_strategy(const Definition& definition, DotLayout layout,
                                       const IterationDomain& domain, const Target& target);

}  // namespace quorem::codegen
