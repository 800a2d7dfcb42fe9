#pragma once

#include <array>
#include <functional>
#include <vector>

#include "codegen/schedule/common/stream.h"
#include "codegen/schedule/common/workspace.h"

// Block-sparse attention: a mask that is data cannot bound a loop, but a chunk of scores that it
// hides from every row of a tile need not be computed.

namespace quorem::codegen {

/// A bool that fails only where a score's weight is zero whatever its contraction gives. Null if
/// the stream has no such test, or has totals to which a hidden score matters.
Expression may_have_weight(ExpressionPool& pool, const Stream& stream);

/// Emits `body` under the test that `may_weigh` holds for some of `loops` in the chunk. The first
/// of those is the tiled one, and the last the stream's; `fixed` have one iteration each.
void unless_hidden(Workspace& workspace, Expression may_weigh, const Predicate& guard,
                   const std::vector<Index>& fixed, const std::array<Index, 2>& loops,
                   const IterationDomain& chunk, const std::function<void()>& body);

}  // namespace quorem::codegen
