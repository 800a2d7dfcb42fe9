#pragma once

#include <span>
#include <vector>

#include "core/runtime/graph/node.h"

// Which pending values a read stores besides its results. A first read stores none, and so fuses
// all that it can. Without this, a loop that reads at each turn would redo all its earlier turns.
// All here needs `lock_graphs`.

namespace quorem::graph {

/// The nodes behind `outputs` that hold work which an earlier read did already, that something else
/// can still read, and whose memory is in line with that of the inputs.
std::vector<NodePointer> worth_storing(std::span<const NodePointer> outputs);

/// The other results of the loops and branches behind `outputs`, if something else can still read
/// them. Even a first read stores these, since they would take another run of the whole loop.
std::vector<NodePointer> other_results(std::span<const NodePointer> outputs);

/// A pending chain that grows across reads which do not need it is the state of a loop, such as a
/// running total, and holds memory from every turn. `is_overdue` checks it each time that it has
/// spanned this many reads.
constexpr int kReadsBetweenChecks = 32;

/// Whether `node`, whose `reads_spanned` has reached that count, should be computed now. Starts the
/// count again.
bool is_overdue(const NodePointer& node);

/// Whether realising `node` would take much more memory than what it is computed from.
bool is_cheaper_pending(const NodePointer& node);

}  // namespace quorem::graph
