#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "quorem/symbolic/index.h"

// Loop tiling: tile sizes, and the ranges that a task or a tile covers.

namespace quorem::codegen {

using symbolic::Index;

/// The part of a loop from `begin` up to `end`, which is at most `size` iterations.
struct Range {
  Index begin;
  Index end;
  int64_t size = 0;
  /// `begin` is a multiple of `size`, and `end` is either `begin + size` or the loop's own end.
  /// Only such a range can be cut into tiles.
  bool aligned = true;
};

/// The tile size of `loop`.
struct Tile {
  Index loop;
  int64_t size = 1;
};

using Tiling = std::vector<Tile>;

/// The part of each loop that is being computed. A loop that it does not list runs whole.
class IterationDomain {
 public:
  Range operator[](const Index& loop) const;
  bool is_whole(const Index& loop) const;
  std::vector<Index> partial_loops() const;
  /// The most iterations that `loops` can have together.
  double volume(std::span<const Index> loops) const;

  IterationDomain with(const Index& loop, const Range& range) const;
  Index tile_count(const Tile& tile) const;
  /// This domain, with `tile.loop` cut down to the tile of that number.
  IterationDomain narrowed(const Tile& tile, const Index& number) const;

 private:
  /// The largest size up to `tile.size` that keeps ranges aligned.
  int64_t fitted_size(const Tile& tile) const;

  std::vector<std::pair<Index, Range>> ranges_;
};

/// Enlarges tiles by whole multiples, the last first, until together they hold `volume` iterations.
/// Sizes are balanced, so that a loop's last tile is not much smaller than the others.
Tiling grow(Tiling tiling, const IterationDomain& domain, double volume);

/// The most tiles that there can be.
double tile_count(const Tiling& tiling, const IterationDomain& domain);

Tiling unit_tiles(std::span<const Index> loops);

constexpr int64_t divide_up(int64_t value, int64_t divisor) {
  return value / divisor + (value % divisor > 0 ? 1 : 0);
}
constexpr int64_t round_up(int64_t value, int64_t step) { return divide_up(value, step) * step; }

}  // namespace quorem::codegen
