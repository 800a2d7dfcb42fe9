#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

// Helpers for scans (prefix sums), sorts and scatters on both the CPU and the GPU. A *line* is the
// 1-D slice that one of them runs along, at one value of every other loop.

namespace quorem::codegen {

/// The loop that an ordered definition goes along.
inline const Index& line_of(const Definition& definition) { return definition.value->indices[0]; }
/// The definition's other loops, in order.
std::vector<Index> loops_across(const Definition& definition);

using ContextWriter = std::function<void(EmitContext&)>;

/// Runs `body` in a nest of partitioned loops, the last innermost.
void partition_loops(EmitContext& context, std::span<const Axis> axes, const ContextWriter& body);

/// Stores the running totals of a scan's `count` elements from `begin`.
void scan_elements(const EmitContext& context, const Definition& scan, const Index& begin,
                   const Index& count);

/// The plain store, or load, add and store, that a scatter makes once its position is bound.
Definition store_of(ExpressionPool& pool, Definition scatter);

/// Binds a new index variable to `value`, which the caller knows to be in [0, `count`).
Index bind_below(Workspace& workspace, const Index& count, Value value);

}  // namespace quorem::codegen
