#pragma once

#include "core/runtime/graph/node.h"
#include "quorem/tensor.h"

// Value semantics for operands: a result is computed from the values that its operands had when the
// op was called, however late it is read.

namespace quorem::reads {

/// The node for a new one to read in place of `node`: itself, or if it is volatile a snapshot of
/// its present values. Computes a node that has been pending for too long; see graph::is_overdue.
graph::NodePointer as_operand(const graph::NodePointer& node);

/// Whether `primitive` takes so little of a large, volatile operand that its result, of `shape`,
/// costs less to compute at once than a snapshot would.
bool is_cheaper_than_snapshot(const graph::Primitive& primitive, const Shape& shape,
                              const std::vector<Tensor>& operands);

/// The same values in memory that neither another library nor a file can change.
Tensor unshared(const Tensor& x);

}  // namespace quorem::reads
