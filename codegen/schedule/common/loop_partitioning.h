#pragma once

#include <functional>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

namespace quorem::codegen {

/// How to run one loop over its range in the domain.
struct PartitionedLoop {
  Axis axis;
  /// Blocks where this cannot hold are skipped. It may still fail in those that run.
  Predicate guard;
  /// The loop is cut where these change, so that each is decided in as many blocks as possible.
  std::vector<Index> conditions;
};

using LoopBody = std::function<Values(EmitContext&, Values)>;

/// Writes the loop: whole blocks, piece by piece, and then what is left over. `body` is called once
/// for each piece, and `carried` is threaded through all of them.
Values partition_loop(const EmitContext& outer, const PartitionedLoop& loop, Values carried,
                      const LoopBody& body);

/// The conditions under `root`, and the seams of its addresses along `loop`.
std::vector<Index> conditions_of(Expression root, const Index& loop);

/// As many of `conditions`, taken in order, as are undecided under `facts` and can hold together.
Predicate compatible(const std::vector<Index>& conditions, const Predicate& facts);

}  // namespace quorem::codegen
