#pragma once

#include "codegen/schedule/cpu/strategies/strategy.h"

namespace quorem::codegen {

/// For a sum of products whose factors are each reused along loops of the other. Null for any other
/// definition, and where there is too little reuse to pay for packing.
///
/// One factor, the *panel*, is loaded in vectors along one of its loops; the other is broadcast, a
/// few *rows* at a time. A factor that cannot be read that way at full speed is first *packed*:
/// evaluated into scratch by a map. So transposes, padding and windows need nothing of their own.
std::unique_ptr<Strategy> contraction_strategy(const Definition& definition,
                                               const IterationDomain& domain, const Target& target);

}  // namespace quorem::codegen
