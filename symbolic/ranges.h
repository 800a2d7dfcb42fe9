#pragma once

#include <functional>
#include <vector>

#include "quorem/symbolic/movement.h"
#include "quorem/symbolic/trace.h"

namespace quorem::symbolic {

/// New loops for a nest.
struct RangeChange {
  std::vector<Index> loops;
  /// Each replaced variable in terms of `loops`. A merge gives div and mod here, which cancel
  /// when an access that it is put into is simplified.
  Substitution substitution;
};

/// Makes a variable, with a name of its own, that runs from zero to `extent - 1`.
using LoopMaker = std::function<Index(const Index& extent)>;

// Each of these repeats one named step until it applies no more, and records it in the trace.

/// Splits a loop in two wherever that removes a div or mod.
RangeChange split_loops(const LoopNest& nest, const LoopMaker& make_loop);

/// Merges neighbouring loops wherever that adds no div or mod.
RangeChange merge_loops(const LoopNest& nest, const LoopMaker& make_loop);

/// Cuts each loop down to the part where the guard can hold.
RangeChange shrink_loops(const LoopNest& nest, const LoopMaker& make_loop);

/// Removes the loops along which no address, validity or guard changes. What that means for the
/// body (nothing for a store or a maximum) is the caller's to know.
RangeChange remove_loops(const LoopNest& nest);

}  // namespace quorem::symbolic
