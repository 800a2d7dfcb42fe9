#include <algorithm>
#include <bit>
#include <cstdlib>

#include "codegen/schedule/blocks/transfer.h"
#include "codegen/schedule/ordered/ordered.h"
#include "codegen/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Tasks that share rows each take this much of one, so that the prefetcher has a run to follow.
constexpr int64_t kShortestRunBytes = 1024;

}  // namespace

void at_position(Site& site, Expression scatter, const std::function<void()>& body) {
  Builder& builder = site.builder();
  const Index& variable = scatter->indices[1];
  const auto taken = [&] {
    builder.bind(variable, site.clamped(scatter->operands[0], variable, 0));
    body();
    return Values();
  };
  builder.branch(simplify(less(Index(0), extent(variable))), taken, {});
}

Definition store_of(ExpressionPool& pool, Definition scatter) {
  const bool adds = scatter.value->kind == Node::Kind::ScatterAdd;
  const DType dtype = scatter.value->dtype;
  scatter.value = scatter.value->operands[1];
  if (!adds) return scatter;
  const Expression old = pool.load(dtype, scatter.array, scatter.coordinates);
  scatter.value = pool.apply(Operation::Add, dtype, {old, scatter.value});
  return scatter;
}

// A line's values are stored in order by one task, so the result never depends on the threads.
void write_scatter(Workspace& workspace, const Definition& definition) {
  const Target& target = workspace.target();
  const Expression scatter = definition.value;
  const Definition cell = store_of(workspace.pool(), definition);
  const auto stride = [&](const Index& loop) {
    return std::abs(stride_of(cell.coordinates[0], loop).step);
  };

  // The line's loop stands where the axis that it writes does.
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
          static_cast<int>(std::min<uint64_t>(lanes_for(cell, target), std::bit_ceil(size)));
    }
  }

  const double line_work = iterations({&line_of(definition), 1}) * (work(cell.value) + 1);
  const Domain domain =
      workspace.distribute(grow(tiles, {}, static_cast<double>(target.task_work) / line_work));
  const std::span<const Axis> axes = blocking.loops;
  Site root(workspace, domain, blocking);
  sweep_all(root, axes.first(positioned), [&](Site& row) {
    at_position(row, scatter, [&] {
      sweep_all(row, axes.subspan(positioned), [&](Site& site) { store(site, cell); });
    });
  });
}

}  // namespace quorem::codegen
