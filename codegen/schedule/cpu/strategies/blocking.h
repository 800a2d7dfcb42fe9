#pragma once

#include "codegen/ir/target.h"
#include "codegen/schedule/common/blocking.h"

// The cost model of SIMD vectorisation and unrolling, for elementwise loops and reductions.

namespace quorem::codegen {

/// Vectorises the loop whose loads, stores and shuffles are estimated cheapest, which may be one of
/// the reduction's. Accesses must be flat.
Blocking choose_blocking(const Definition& definition, const IterationDomain& domain,
                         const Target& target);

/// The lanes that fill a register with the widest value of `definition`.
int lanes_for(const Definition& definition, const Target& target);

/// The share of lanes that are used when `size` iterations run in vectors.
double occupancy(int64_t size, int lanes);

}  // namespace quorem::codegen
