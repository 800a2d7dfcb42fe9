#include <algorithm>
#include <bit>
#include <cstdlib>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/ordered/ordered.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {
namespace {

/// Tasks that divide a row each take at least this much, for the hardware prefetcher's sake.
constexpr int64_t kShortestRunBytes = 1024;

}  // namespace

// A line's values are stored in order by one task, so the result never depends on the threads.
void write_scatter(Workspace& workspace, const Definition& definition) {
  const Target& target = workspace.target();
  const Expression scatter = definition.value;
  const Definition element = store_of(workspace.pool(), definition);
  const auto stride = [&](const Index& loop) {
    return std::abs(stride_of(element.coordinates[0], loop).step);
  };

  // The line's loop is nested by the stride of the axis that it scatters along.
  std::vector<Index> loops = loops_across(definition);
  Tiling tiles = unit_tiles(loops);
  const int64_t apart = stride(scatter->indices[1]);
  loops.insert(std::ranges::find_if(
                   loops, [&](const Index& loop) { return apart == 0 || stride(loop) < apart; }),
               line_of(definition));
  Blocking blocking;
  size_t positioned = 0;
  for (const Index& loop : loops) {
    blocking.loops.push_back({loop});
    if (scatter->operands[0]->depends_on(loop)) positioned = blocking.loops.size();
  }
  if (loops.back() != line_of(definition)) {
    tiles.back().size = kShortestRunBytes / itemsize(scatter->dtype);
    if (positioned < loops.size()) {
      const auto size = static_cast<uint64_t>(largest(extent(loops.back())));
      blocking.loops.back().lanes =
          static_cast<int>(std::min<uint64_t>(lanes_for(element, target), std::bit_ceil(size)));
    }
  }

  const double line_work = iterations({&line_of(definition), 1}) * (work(element.value) + 1);
  const IterationDomain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  const std::span<const Axis> axes = blocking.loops;
  EmitContext root(workspace, domain, blocking);
  const auto write_row = [&](EmitContext& row) {
    // Partitions may share a scope, so each binds a variable of its own.
    const Index& position = scatter->indices[1];
    workspace.when(less(Index(0), extent(position)), [&] {
      const Index bound =
          bind_below(workspace, extent(position), row.clamped(scatter->operands[0], position, 0));
      EmitContext placed = row.inner({.loop = position, .base = bound});
      partition_loops(placed, axes.subspan(positioned),
                      [&](EmitContext& context) { store(context, element); });
    });
  };
  if (positioned == 0) return write_row(root);
  // The loop that reads positions is partitioned, so that padding costs its interior nothing.
  const Axis& reading = axes[positioned - 1];
  partition_loops(root, axes.first(positioned - 1), [&](EmitContext& outer) {
    partition_loop(outer, {.axis = reading, .conditions = conditions_of(scatter, reading.loop)}, {},
                   [&](EmitContext& row, const Values&) {
                     write_row(row);
                     return Values();
                   });
  });
}

}  // namespace quorem::codegen
