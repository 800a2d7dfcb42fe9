#include <algorithm>
#include <bit>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/cpu/ordered/ordered.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {
void write_scan(Workspace& workspace, const Definition& definition) {
  const Target& target = workspace.target();
  Blocking blocking;
  for (const Index& loop : loops_across(definition)) blocking.loops.push_back({loop});
  // Lines that are adjacent in the result are scanned together, one to each SIMD lane.
  if (!blocking.loops.empty() && definition.loops.back() != line_of(definition)) {
    Axis& last = blocking.loops.back();
    const int64_t size = largest(extent(last.loop));
    last.lanes = static_cast<int>(std::min<uint64_t>(lanes_for(definition, target),
                                                     std::bit_ceil(static_cast<uint64_t>(size))));
    last.unroll =
        static_cast<int>(std::clamp<int64_t>(size / last.lanes, 1, target.accumulators / 2));
  }
  Tiling tiles;
  for (const Axis& axis : blocking.loops) tiles.push_back({axis.loop, axis.step()});
  const Index length = extent(line_of(definition));
  const double line_work = static_cast<double>(largest(length)) * (work(definition.value) + 1);
  const IterationDomain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  EmitContext root(workspace, domain, blocking);
  partition_loops(root, blocking.loops,
                  [&](EmitContext& context) { scan_elements(context, definition, 0, length); });
}

}  // namespace quorem::codegen
