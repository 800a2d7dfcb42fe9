#include "codegen/schedule/gpu/map.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <optional>
#include <vector>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/gpu/workgroup.h"

namespace quorem::codegen::gpu {
namespace {

constexpr int kTile = 32;
/// The odd length avoids shared-memory bank conflicts down a tile's columns.
constexpr int kTileRow = kTile + 1;
/// Along shorter loops, neighbouring invocations share cache lines anyway.
constexpr int64_t kShortestTiledLoop = 8;
/// With fewer elements, vectors or tiles would leave too many invocations idle.
constexpr double kFewestTunedElements = 1024;

/// Loads that are contiguous along `loop`, where the store is contiguous along the last loop.
struct TransposedLoads {
  Index loop;
  std::vector<Expression> loads;
};

std::optional<TransposedLoads> find_transposed_loads(const Pipeline& pipeline,
                                                     const Definition& definition, const Gpu& gpu) {
  const std::vector<Index>& loops = definition.loops;
  const auto is_long = [](const Index& loop) {
    return largest(extent(loop)) >= kShortestTiledLoop;
  };
  if (!is_long(loops.back()) || loop_weight(definition.value) > 1) return std::nullopt;
  const auto is_known = [&](const Index& variable) {
    return std::ranges::count(loops, variable) + std::ranges::count(pipeline.sizes, variable) > 0;
  };
  std::optional<TransposedLoads> found;
  int64_t bytes = 0;
  for (const Expression load : loads_of(definition)) {
    const Stride along_store = stride_of(load->indices[0], loops.back());
    if (std::abs(along_store.step) < kShortestTiledLoop) continue;
    const auto loop = std::ranges::find_if(loops, [&](const Index& other) {
      return is_long(other) && stride_of(load->indices[0], other).is_unit();
    });
    if (loop == loops.end() || !std::ranges::all_of(load->free, is_known)) continue;
    if (found && found->loop != *loop) continue;
    bytes += int64_t{kTile} * kTileRow * scratch_itemsize(load->dtype);
    if (bytes > gpu.shared_bytes) break;
    if (!found) found = TransposedLoads{.loop = *loop};
    found->loads.push_back(load);
  }
  return found;
}

Kernel write_transpose(Pipeline& pipeline, const Definition& definition,
                       const TransposedLoads& transposed, const Target& target,
                       const std::string& name) {
  // The tiled loops come last: the loads' and then the store's.
  std::vector<Index> loops = definition.loops;
  std::erase(loops, transposed.loop);
  loops.insert(loops.end() - 1, transposed.loop);
  const size_t tiled = loops.size() - 2;
  Shape tiles = shape_of(loops);
  for (Index& count : std::span(tiles).last(2)) count = ceil_divide(count, kTile);

  const int invocations = target.gpu.invocations;
  Workgroup group(pipeline, target, symbolic::element_count(tiles), invocations);
  Builder& builder = group.builder();
  const std::vector<Index> tile = group.coordinates(group.task(), tiles);
  std::vector<int> memories;
  memories.reserve(transposed.loads.size());
  for (const Expression load : transposed.loads) {
    memories.push_back(group.shared(load->dtype, int64_t{kTile} * kTileRow));
  }

  // Consecutive invocations run along the tiled loop numbered `fast`, so its accesses coalesce.
  const auto for_each_in_tile = [&](size_t fast,
                                    const std::function<void(EmitContext&, const Index&)>& body) {
    const int rows = invocations / kTile;
    const Index step = pipeline.pool.loop("s", kTile / rows);
    group.workspace().loop(step, [&] {
      std::array<Index, 2> offsets;
      offsets[fast] = remainder(group.invocation(), kTile);
      offsets[1 - fast] = step * rows + floor_divide(group.invocation(), kTile);
      std::vector<Index> values = tile;
      Predicate inside;
      for (size_t axis = tiled; axis < loops.size(); ++axis) {
        values[axis] = tile[axis] * kTile + offsets[axis - tiled];
        inside = inside & less(values[axis], extent(loops[axis]));
      }
      group.workspace().when(inside, [&] {
        for (size_t axis = tiled; axis < loops.size(); ++axis) {
          values[axis] = group.name(values[axis], extent(loops[axis]));
        }
        ElementContext element(group.root(), loops, values);
        body(element.context(), offsets[0] * kTileRow + offsets[1]);
      });
    });
  };
  for_each_in_tile(0, [&](EmitContext& context, const Index& address) {
    for (size_t k = 0; k < memories.size(); ++k) {
      builder.store({memories[k], address}, context.value(transposed.loads[k], 0));
    }
  });
  builder.barrier();
  for_each_in_tile(1, [&](EmitContext& context, const Index& address) {
    for (size_t k = 0; k < memories.size(); ++k) {
      context.remember(transposed.loads[k], 0, builder.load({memories[k], address}));
    }
    store_if_needed(context, definition);
  });
  return group.finish(name);
}

/// An invocation computes the formulas of all the values of `selectors`, which share their work.
Kernel write_selections(Pipeline& pipeline, const Definition& definition,
                        const std::vector<Index>& selectors, const Target& target,
                        const std::string& name) {
  std::vector<Index> loops = definition.loops;
  for (const Index& selector : selectors) std::erase(loops, selector);
  return write_elements(pipeline, loops, 1, target, name, [&](EmitContext& context) {
    std::deque<EmitContext> nest = {context.assuming({})};
    for (const Index& selector : selectors) {
      const auto count = static_cast<int>(extent(selector).offset());
      nest.push_back(nest.back().inner({.loop = selector, .count = count}));
    }
    store(nest.back(), definition);
  });
}

}  // namespace

Kernel write_map(Pipeline& pipeline, const Definition& definition, const Target& target,
                 const std::string& suffix) {
  const std::vector<Index>& loops = definition.loops;
  std::vector<Index> selectors = selectors_of(definition.value);
  std::erase_if(selectors, [&](const Index& loop) { return std::ranges::count(loops, loop) == 0; });
  if (!selectors.empty() && definition.needed.is_true()) {
    return write_selections(pipeline, definition, selectors, target, "map" + suffix);
  }
  int lanes = 1;
  if (!target.gpu.plain && iterations(loops) >= kFewestTunedElements) {
    if (const auto transposed = find_transposed_loads(pipeline, definition, target.gpu)) {
      return write_transpose(pipeline, definition, *transposed, target, "transpose" + suffix);
    }
    lanes = vector_lanes(pipeline.pool, definition, loops.back());
  }
  return write_elements(pipeline, loops, lanes, target, "map" + suffix,
                        [&](EmitContext& context) { store_if_needed(context, definition); });
}

Kernel write_elements(Pipeline& pipeline, const std::vector<Index>& loops, int lanes,
                      const Target& target, const std::string& name,
                      const std::function<void(EmitContext&)>& body) {
  const int invocations = power_of_two(iterations(loops) / lanes, target.gpu.invocations);
  Workgroup group(pipeline, target, ceil_divide(total_elements(loops, lanes), invocations),
                  invocations);
  group.at(group.root(), loops, lanes, group.task() * invocations + group.invocation(), {},
           [&](EmitContext& context, const Values&) {
             body(context);
             return Values();
           });
  return group.finish(name);
}

}  // namespace quorem::codegen::gpu
