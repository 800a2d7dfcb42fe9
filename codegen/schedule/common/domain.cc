#include "codegen/schedule/common/domain.h"

#include <algorithm>
#include <cmath>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

Range IterationDomain::operator[](const Index& loop) const {
  for (const auto& [listed, range] : ranges_) {
    if (listed == loop) return range;
  }
  return {0, extent(loop), std::max<int64_t>(1, largest(extent(loop)))};
}

bool IterationDomain::is_whole(const Index& loop) const {
  return std::ranges::none_of(ranges_, [&](const auto& entry) { return entry.first == loop; });
}

std::vector<Index> IterationDomain::partial_loops() const {
  std::vector<Index> loops;
  loops.reserve(ranges_.size());
  for (const auto& entry : ranges_) loops.push_back(entry.first);
  return loops;
}

double IterationDomain::volume(std::span<const Index> loops) const {
  double count = 1;
  for (const Index& loop : loops) count *= static_cast<double>((*this)[loop].size);
  return count;
}

int64_t IterationDomain::fitted_size(const Tile& tile) const {
  const Range range = (*this)[tile.loop];
  int64_t size = std::min(tile.size, range.size);
  if (is_whole(tile.loop)) return size;
  while (range.size % size != 0) --size;
  return size;
}

Index IterationDomain::tile_count(const Tile& tile) const {
  const Range range = (*this)[tile.loop];
  const int64_t size = fitted_size(tile);
  if (size == range.size) return 1;
  return simplify(ceil_divide(range.end - range.begin, size));
}

IterationDomain IterationDomain::narrowed(const Tile& tile, const Index& number) const {
  const Range outer = (*this)[tile.loop];
  const int64_t size = fitted_size(tile);
  if (size == outer.size) return *this;
  const Index begin = outer.begin + number * size;
  const Index whole = extent(tile.loop);
  const bool divides = size == 1 || (whole.is_constant() && whole.offset() % size == 0);
  const Index end = divides ? begin + size : simplify(minimum(begin + size, whole));
  return with(tile.loop, {begin, end, size});
}

IterationDomain IterationDomain::with(const Index& loop, const Range& range) const {
  IterationDomain result = *this;
  std::erase_if(result.ranges_, [&](const auto& entry) { return entry.first == loop; });
  result.ranges_.emplace_back(loop, range);
  return result;
}

Tiling grow(Tiling tiling, const IterationDomain& domain, double volume) {
  double held = 1;
  for (const Tile& tile : tiling) {
    held *= static_cast<double>(std::min(tile.size, domain[tile.loop].size));
  }
  for (auto tile = tiling.rbegin(); tile != tiling.rend() && held < volume; ++tile) {
    const int64_t whole = domain[tile->loop].size;
    if (tile->size >= whole) continue;
    const double others = held / static_cast<double>(tile->size);
    const double parts = std::round(static_cast<double>(whole) * others / volume);
    if (parts > 1) {
      const auto count = static_cast<int64_t>(std::min(parts, static_cast<double>(whole)));
      const int64_t step = tile->size;
      tile->size = round_up(divide_up(whole, count), step);
      if (domain.is_whole(tile->loop) || whole % step != 0) break;
      while (whole % tile->size != 0) tile->size -= step;
      break;
    }
    tile->size = whole;
    held = others * static_cast<double>(whole);
  }
  return tiling;
}

double tile_count(const Tiling& tiling, const IterationDomain& domain) {
  double count = 1;
  for (const Tile& tile : tiling) count *= static_cast<double>(largest(domain.tile_count(tile)));
  return count;
}

Tiling unit_tiles(std::span<const Index> loops) {
  Tiling tiling;
  tiling.reserve(loops.size());
  for (const Index& loop : loops) tiling.push_back({loop, 1});
  return tiling;
}

}  // namespace quorem::codegen
