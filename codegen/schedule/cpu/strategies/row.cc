#include "codegen/schedule/cpu/strategies/row.h"

#include <algorithm>
#include <cstdlib>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

namespace {

Tiling block_tiles(const std::vector<Axis>& axes) {
  Tiling tiling;
  for (const Axis& axis : axes) tiling.push_back({axis.loop, axis.step()});
  return tiling;
}

/// A large transpose is cache-blocked, since a whole strip would read one line from each page.
Tiling map_tiles(const Definition& definition, const Blocking& blocking,
                 const IterationDomain& domain, const Target& target) {
  Tiling tiles = block_tiles(blocking.loops);
  const int bytes = itemsize(definition.value->dtype);
  const int64_t run = target.run_bytes / bytes;
  const auto is_blocked = [](const Tile& tile) { return tile.size > 1; };
  if (blocking.scatters || std::ranges::count_if(tiles, is_blocked) < 2 ||
      domain[tiles.back().loop].size < 2 * run ||
      domain.volume(definition.loops) * bytes <
          static_cast<double>(target.scattered_streaming_bytes)) {
    return tiles;
  }
  for (Tile& tile : tiles) {
    if (!is_blocked(tile)) continue;
    const int64_t size = domain[tile.loop].size;
    const int64_t parts = size / (&tile == &tiles.back() ? run : run / 4);
    tile.size = round_up(divide_up(size, std::max<int64_t>(parts, 1)), tile.size);
  }
  return tiles;
}

class MapStrategy final : public Strategy {
 public:
  MapStrategy(const Definition& definition, const IterationDomain& domain, const Target& target)
      : blocking_(choose_blocking(definition, domain, target)),
        tiles_(map_tiles(definition, blocking_, domain, target)) {}

  const char* name() const override { return "map"; }
  Tiling output_tiles() const override { return tiles_; }
  Tiling term_tiles() const override { return {}; }
  void write(Workspace& workspace, const Definition& definition,
             const IterationDomain& domain) const override {
    write_loop_nest(workspace, definition, domain, blocking_);
  }

 private:
  Blocking blocking_;
  Tiling tiles_;
};

class RowStrategy final : public Strategy {
 public:
  RowStrategy(const Definition& definition, const IterationDomain& domain, const Target& target)
      : blocking_(choose_blocking(definition, domain, target)) {
    const Expression reduction = reduction_of(definition);
    const Axis& terms = blocking_.reduction.back();
    const bool rounds = is_floating(reduction->dtype) && reduction->operation == Operation::Add;
    total_ = rounds ? DType::Float64 : reduction->dtype;
    chunk_ = rounds ? static_cast<double>(target.terms_in_a_row * terms.step())
                    : iterations(reduction->indices);
    if (blocking_.loops.empty() || blocking_.loops.back().lanes == 1) return;

    // Going down a strip of far-apart rows would miss the cache at every step.
    const Axis& columns = blocking_.loops.back();
    const int bytes = itemsize(reduction->dtype);
    double distance = 0;
    for (const Expression load : loads_of(definition)) {
      const auto step = static_cast<double>(stride_of(load->indices[0], terms.loop).step);
      distance = std::max(distance, std::abs(step) * bytes);
    }
    const auto rows = static_cast<double>(domain[terms.loop].size);
    if (domain[columns.loop].size > int64_t{2} * columns.step() &&
        rows > 2.0 * static_cast<double>(target.streams) &&
        rows * distance > static_cast<double>(target.level2_bytes)) {
      chunk_ = static_cast<double>(target.streams);
      strip_ = round_up(target.level1_bytes / 2 / itemsize(total_), columns.step());
    }
  }

  const char* name() const override { return "row"; }

  Tiling output_tiles() const override {
    Tiling tiling = block_tiles(blocking_.loops);
    if (strip_ > 0) tiling = grow(tiling, {}, static_cast<double>(strip_));
    return tiling;
  }

  Tiling term_tiles() const override { return block_tiles(blocking_.reduction); }

  void write(Workspace& workspace, const Definition& definition,
             const IterationDomain& domain) const override {
    const Tiling chunks = grow(term_tiles(), domain, chunk_);
    if (tile_count(chunks, domain) <= 1)
      return write_loop_nest(workspace, definition, domain, blocking_);
    std::vector<Index> loops;
    loops.reserve(blocking_.loops.size());
    for (const Axis& axis : blocking_.loops) loops.push_back(axis.loop);
    const PartWriter write_part = [&](const Definition& part, const IterationDomain& chunk) {
      write_loop_nest(workspace, part, chunk, blocking_);
    };
    const auto totals = static_cast<double>(workspace.target().level1_bytes) / itemsize(total_);
    workspace.for_tiles(
        grow(output_tiles(), domain, totals), domain, [&](const IterationDomain& tile) {
          write_in_chunks(workspace, definition, tile, loops, chunks, total_, write_part);
        });
  }

 private:
  Blocking blocking_;
  DType total_;
  /// Terms that are reduced in registers before they join the total.
  double chunk_;
  /// The width of the strip of columns that are reduced together, or zero for no strips.
  int64_t strip_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> map_strategy(const Definition& definition, const IterationDomain& domain,
                                       const Target& target) {
  return std::make_unique<MapStrategy>(definition, domain, target);
}

std::unique_ptr<Strategy> row_strategy(const Definition& definition, const IterationDomain& domain,
                                       const Target& target) {
  return std::make_unique<RowStrategy>(definition, domain, target);
}

}  // namespace quorem::codegen
