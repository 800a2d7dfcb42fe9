#pragma once

#include <vector>

#include "core/ir/program.h"

namespace quorem::graph {

/// An optimisation barrier: a flip of no axes. It costs nothing, no op makes one, and common
/// subexpression elimination does not see through it. What follows from one is a recomputation.
Primitive barrier();
bool is_barrier(const Primitive& primitive);

/// Reorders the steps of a program with barriers so that a recomputation comes just before its
/// first use, and all its uses soon after. Returns the old number of each step.
///
/// In depth-first order, every layer would be computed again before the first was used, or be kept
/// until the gradient of its weights, which is a later output.
std::vector<int> order_recomputations(Program& program);

}  // namespace quorem::graph
