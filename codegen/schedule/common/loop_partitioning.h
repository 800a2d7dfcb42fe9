#pragma once

#include <functional>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

// Loop partitioning (index-set splitting): cuts a loop where its boundary conditions change, so
// that the interior runs without masks or tests.

namespace quorem::codegen {

/// How to run one loop over its range in the domain.
struct PartitionedLoop {
  Axis axis;
  /// Blocks where this cannot hold are skipped. It may still fail in those that run.
  Predicate guard;
  /// The loop is cut where these change, so that each is constant in as many blocks as possible.
  std::vector<Index> conditions;
};

using LoopBody = std::function<Values(EmitContext&, Values)>;

/// Emits each partition of whole unrolled blocks, and then the remainder. `body` is called once for
/// each, and the loop-carried values are threaded through all of them.
Values partition_loop(const EmitContext& outer, const PartitionedLoop& loop, Values carried,
                      const LoopBody& body);

/// The conditions under `root`, and the points along `loop` at which its addresses wrap.
std::vector<Index> conditions_of(Expression root, const Index& loop);

/// As many of `conditions`, taken in order, as are undecided under `facts` and can hold together.
Predicate compatible(const std::vector<Index>& conditions, const Predicate& facts);

}  // namespace quorem::codegen
