#pragma once

#include "codegen/schedule/cpu/strategies/strategy.h"

// GEMM on the CPU, for matmul, convolution and any other contraction: cache blocking, packing and a
// register-blocked SIMD microkernel, as in GotoBLAS and BLIS.
//
// One factor, the *panel* (B), is loaded in vectors along one of its loops; the other (A) is
// broadcast, a few *rows* at a time. A factor that cannot be read that way at full speed is first
// packed by an elementwise loop, so transposes, padding and windows need no special cases.

namespace quorem::codegen {

/// Null unless `definition` is a contraction with enough reuse to pay for packing.
std::unique_ptr<Strategy> contraction_strategy(const Definition& definition,
                                               const IterationDomain& domain, const Target& target);

}  // namespace quorem::codegen
