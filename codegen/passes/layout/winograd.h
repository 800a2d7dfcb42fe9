#pragma once

#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"

// Winograd's minimal filtering F(2×2, 3×3) (Lavin and Gray, 2016): a 2×2 tile of a 3×3 convolution
// takes 16 products in place of 36.
//
// Its transforms are written as additions, never as products with matrices that hold zeros. So a
// NaN reaches only the outputs whose windows read it.

namespace quorem::codegen {

/// If `definition` is such a convolution, and large enough to gain, appends stages that compute it
/// that way and returns true. Factor `side` holds the weights, whose own loop is `filters`.
bool add_winograd_stages(Hoister& hoister, const Definition& definition, int side,
                         const Index& filters, const Target& target);

}  // namespace quorem::codegen
