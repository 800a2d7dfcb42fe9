#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/schedule/common/emit_context.h"

// What the CPU's and the GPU's schedules for scans, sorts and scatters share. A *line*
// is what one of them goes along: the elements at one value of every other loop.

namespace quorem::codegen {

/// The loop that an ordered definition goes along.
inline const Index& line_of(const Definition& definition) { return definition.value->indices[0]; }
/// The others, in their order.
std::vector<Index> loops_across(const Definition& definition);

using ContextWriter = std::function<void(EmitContext&)>;

/// Runs `body` in a nest of partitioned loops, the last innermost.
void partition_loops(EmitContext& context, std::span<const Axis> axes, const ContextWriter& body);

/// Stores the running totals of a scan's `count` elements from `begin`.
void scan_elements(const EmitContext& context, const Definition& scan, const Index& begin,
                   const Index& count);

/// Runs `body` with the variable of `scatter` set to its position at `context`, unless it has no
/// values.
void at_position(EmitContext& context, Expression scatter, const std::function<void()>& body);
/// What a scatter stores in its element, once that variable is set.
Definition store_of(ExpressionPool& pool, Definition scatter);

/// Sets a new variable below `count` to `value`, an integer that is certain to lie there.
Index bind_below(Workspace& workspace, const Index& count, Value value);

}  // namespace quorem::codegen
