#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/schedule/blocks/site.h"

// The CPU's schedules for scans, sorts and scatters, and the parts that the GPU's share. A *line*
// is what one of them goes along: the cells at one value of every other loop.

namespace quorem::codegen {

// Each writes a whole kernel, whose tasks take whole lines. Loops must be normalised.
void write_scan(Workspace& workspace, const Definition& definition);
void write_scatter(Workspace& workspace, const Definition& definition);
void write_argsort(Workspace& workspace, const Definition& definition);

/// The loop that an ordered definition goes along.
inline const Index& line_of(const Definition& definition) { return definition.value->indices[0]; }
/// The others, in their order.
std::vector<Index> loops_across(const Definition& definition);

using SiteWriter = std::function<void(Site&)>;

/// Runs `body` in a nest of sweeps, the last innermost.
void sweep_all(Site& site, std::span<const Axis> axes, const SiteWriter& body);

/// Stores the running totals of a scan's `count` cells from `begin`.
void scan_cells(const Site& site, const Definition& scan, const Index& begin, const Index& count);

/// Runs `body` with the variable of `scatter` set to its position at `site`, unless it has no
/// values.
void at_position(Site& site, Expression scatter, const std::function<void()>& body);
/// What a scatter stores in its cell, once that variable is set.
Definition store_of(ExpressionPool& pool, Definition scatter);

/// Sets a new variable below `count` to `value`, an integer that is certain to lie there.
Index bind_below(Workspace& workspace, const Index& count, Value value);

}  // namespace quorem::codegen
