#include "codegen/schedule/gpu/tiles/tile.h"

#include <algorithm>
#include <iterator>

#include "codegen/ir/kernel/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {

void SharedArrays::reserve(DType dtype, Use use, int64_t count) {
  int64_t& most = entries_[{dtype, use}].count;
  most = std::max(most, count);
}

int64_t SharedArrays::bytes() const {
  int64_t total = 0;
  for (const auto& [key, entry] : entries_) total += entry.count * scratch_itemsize(key.first);
  return total;
}

int SharedArrays::memory(Workgroup& group, DType dtype, Use use) {
  Entry& entry = entries_.at({dtype, use});
  if (entry.memory < 0) entry.memory = group.shared(dtype, entry.count);
  return entry.memory;
}

bool depends_on_any(const Index& index, const std::vector<Index>& loops) {
  return std::ranges::any_of(loops, [&](const Index& loop) { return depends_on(index, loop); });
}

Predicate conditions_on(const Predicate& predicate, const std::vector<Index>& loops, bool uses) {
  std::vector<Index> kept;
  std::ranges::copy_if(predicate.conditions(), std::back_inserter(kept),
                       [&](const Index& each) { return depends_on_any(each, loops) == uses; });
  return Predicate(kept);
}

Predicate over(const Predicate& predicate, const std::vector<LoopSlice>& slices, bool anywhere) {
  std::vector<Index> extremes;
  for (Index condition : predicate.conditions()) {
    for (const LoopSlice& slice : slices) {
      if (!depends_on_any(condition, *slice.loops)) continue;
      const Index& loop = slice.loops->front();
      const Index part = part_with(condition, loop);
      if (slice.loops->size() > 1 || part.terms().size() > 1 || part.terms()[0].atom != loop) {
        condition = anywhere ? 0 : -1;
      } else {
        const int64_t slope = part.terms()[0].coefficient;
        condition = condition - part +
                    (slice.first + ((slope > 0) == anywhere ? slice.count - 1 : 0)) * slope;
      }
    }
    extremes.push_back(condition);
  }
  return Predicate(extremes);
}

void store_tile(Workgroup& group, const EmitContext& batch, const TileSides& sides,
                const Definition& definition, const Definition& shown, const TileReader& read) {
  const TileSide& rows = sides[0];
  const TileSide& columns = sides[1];
  const int lanes = columns.run() < kLanes
                        ? 1
                        : vector_lanes(group.workspace().pool(), shown, columns.loops.back());
  for (int row = 0; row < rows.held; ++row) {
    const Workgroup::Body store_row = [&](EmitContext& outer, const Values&) {
      for (int column = 0; column < columns.held; column += lanes) {
        const Index position =
            simplify(floor_divide(columns.first + columns.offset(column), lanes));
        group.at(outer, columns.loops, lanes, position, {},
                 [&](EmitContext& context, const Values&) {
                   read(context, row, column, lanes);
                   store_if_needed(context, definition);
                   return Values();
                 });
      }
      return Values();
    };
    group.at(batch, rows.loops, 1, rows.first + rows.offset(row), {}, store_row);
  }
}

}  // namespace quorem::codegen::gpu
