#pragma once

#include <span>

#include "core/ir/lowering/parts.h"

namespace quorem::graph::lowering {

/// A holomorphic function of one or two operands, in real arithmetic. Branch cuts, signed zeros and
/// infinities are those of C99's Annex G, and nothing overflows before the result does.
Parts compute(Operation operation, std::span<const Parts> operands);

}  // namespace quorem::graph::lowering
