#pragma once

#include <vector>

#include "codegen/ir/target.h"
#include "codegen/passes/layout/hoister.h"

// Chooses how a CPU stores temporaries and weights. A layout is only an order of an array's axes or
// an address, so no stage exists to convert one.

namespace quorem::codegen {

/// Before stages are fused. Takes out the stages that are constant. Stores each convolution's
/// result with its channels last, and so whatever follows from it; packs its weights; and rewrites
/// it by Winograd's method where that gains. Arrays that are `kept` keep their stages and their
/// layouts, and those that fusion must leave whole are added to them.
void choose_layouts(Hoister& hoister, std::vector<bool>& kept, const Target& target);

/// Whether it is one GEMM by a large and roughly square matrix. Fusing it by rows would save little
/// traffic, and would reread that matrix for each tile.
bool is_dense_layer(const Definition& definition);

/// After stages are fused. Packs the constant factor of each GEMM that is a stage by itself, and
/// takes the constant parts out of all other values.
void prepare_constants(Hoister& hoister, const Target& target);

}  // namespace quorem::codegen
