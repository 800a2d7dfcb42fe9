#pragma once

#include "codegen/schedule/cpu/strategies/strategy.h"

// The CPU's strategies for elementwise kernels (maps) and for reductions other than GEMM (rows).

namespace quorem::codegen {

/// For a definition with no reduction.
std::unique_ptr<Strategy> map_strategy(const Definition& definition, const IterationDomain& domain,
                                       const Target& target);

/// For any definition with one. A long reduction runs in chunks, which bounds the rounding error of
/// a sum and lets a reduction down columns read whole rows.
std::unique_ptr<Strategy> row_strategy(const Definition& definition, const IterationDomain& domain,
                                       const Target& target);

}  // namespace quorem::codegen
