#include "codegen/schedule/blocks/transfer.h"

#include <algorithm>
#include <map>
#include <vector>

#include "codegen/schedule/blocks/prefetch.h"
#include "codegen/schedule/blocks/regroup.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// Elements that lie within one vector's length of `address`.
struct Window {
  Index address;
  /// For each offset, the lanes of the site that are there, each as a point's number and a lane.
  std::vector<Picks> cells;
};

struct Cover {
  std::vector<Window> windows;
  size_t elements = 0;

  /// Whether moving single elements would take no more instructions.
  bool is_sparse() const { return 2 * windows.size() > elements; }
};

/// Nothing unless every lane's address is a known distance from the first's. `dense` allows no gap
/// in a window.
std::optional<Cover> cover(const Site& site, const Index& index, const std::vector<int>& points,
                           bool dense) {
  // Addresses that differ by a constant form a row. Rows stay in order of appearance.
  std::vector<std::pair<Index, std::map<int64_t, Picks>>> rows;
  for (size_t number = 0; number < points.size(); ++number) {
    const Lanes lanes = site.lanes(points[number]);
    const Index address = site.at(index, points[number]);
    const Index moving = part_with(address, lanes.variable);
    if (!is_tabular(moving, lanes.variable, site.workspace())) return std::nullopt;
    for (int lane = 0; lane < lanes.live; ++lane) {
      const Index cell = address - moving + substitute(moving, {{lanes.variable, lane}});
      const Index start = cell - cell.offset();
      auto row = std::ranges::find_if(rows, [&](const auto& old) { return old.first == start; });
      if (row == rows.end()) row = rows.insert(row, {start, {}});
      row->second[cell.offset()].push_back({static_cast<int>(number), lane});
    }
  }
  const int width = site.lanes(0).width;
  Cover result;
  for (auto& [start, cells] : rows) {
    const size_t before = result.windows.size();
    for (auto& [offset, picks] : cells) {
      int64_t distance = width;
      if (result.windows.size() > before) {
        const Window& last = result.windows.back();
        distance = offset - last.address.offset();
        if (dense && std::cmp_not_equal(distance, last.cells.size())) distance = width;
      }
      if (distance >= width) {
        result.windows.push_back({start + offset, {}});
        distance = 0;
      }
      result.windows.back().cells.resize(distance + 1);
      result.windows.back().cells.back() = std::move(picks);
      ++result.elements;
    }
  }
  return result;
}

/// `width` elements from `address`, of which the first `sure` are known to be in the array.
Value read(const Site& site, int memory, const Index& address, int width, int sure) {
  Builder& builder = site.builder();
  if (sure == width) return builder.load({memory, address}, width);
  const Memory described = builder.memory(memory);
  const Predicate inside = simplify(
      less_equal(Index(0), address) & less_equal(address + width, described.size), site.facts());
  if (inside.is_true()) return builder.load({memory, address}, width);
  if (sure > 0) return builder.load({memory, address, LaneRange{0, sure}}, width);
  if (width == 1) {
    return builder.branch(
        inside, [&] { return Values{builder.load({memory, address})}; },
        [&] { return Values{builder.constant({.dtype = described.dtype})}; })[0];
  }
  const Index first = simplify(maximum(-address, 0), site.facts());
  const Index last = simplify(minimum(described.size - address, width), site.facts());
  return builder.load({memory, address, LaneRange{first, last}}, width);
}

bool is_sure(const Site& site, Expression source, int point) {
  const bool may_overrun = site.lanes(point).active && site.width(source) > 1;
  return !may_overrun && site.at(source->predicate, point).is_true();
}

void load_together(Site& site, Expression source, const std::vector<int>& points,
                   const Cover& cover) {
  const int memory = site.workspace().memory(source->number);
  const int width = site.lanes(0).width;
  const bool sure =
      std::ranges::all_of(points, [&](int point) { return is_sure(site, source, point); });
  const int64_t ahead = lookahead(site, source->number, source->indices[0]);
  Values loaded;
  std::vector<Picks> wanted(points.size(), Picks(width));
  for (const Window& window : cover.windows) {
    const int used = static_cast<int>(window.cells.size());
    if (!cover.is_sparse()) {
      if (ahead != 0) prefetch(site, memory, window.address + ahead);
      loaded.push_back(read(site, memory, window.address, width, sure ? used : 0));
    }
    for (int offset = 0; offset < used; ++offset) {
      if (window.cells[offset].empty()) continue;
      if (cover.is_sparse()) {
        loaded.push_back(read(site, memory, window.address + offset, 1, sure ? 1 : 0));
      }
      for (const Pick& user : window.cells[offset]) {
        wanted[user.source][user.lane] = {static_cast<int>(loaded.size()) - 1, offset};
      }
    }
  }
  Values results;
  if (cover.is_sparse()) {
    for (const Picks& picks : wanted) {
      Values scalars;
      for (const Pick& pick : picks) scalars.push_back(loaded[std::max(pick.source, 0)]);
      results.push_back(site.builder().apply(Primitive::Build, scalars));
    }
  } else {
    results = regroup(site.builder(), loaded, wanted);
  }
  for (size_t number = 0; number < points.size(); ++number) {
    site.remember(source, points[number], results[number]);
  }
}

/// The first `count` lanes of `value`, to `address` in the array of `definition`.
void write(Site& site, const Definition& definition, const Index& address, Value value,
           const Index& count) {
  Builder& builder = site.builder();
  const int memory = site.workspace().memory(definition.array);
  const Memory described = builder.memory(memory);
  const int bytes = itemsize(described.dtype);
  const bool is_whole = count == Index(value.type.lanes);
  const bool is_large = site.blocking().scatters ||
                        bounds(described.size).lower >= builder.target().streaming_bytes / bytes;
  // Part of a line that is streamed costs more than a whole one, so alignment must be plain.
  if (is_whole && is_large && described.space == Memory::Space::Argument &&
      value.type.lanes * bytes == kLineBytes &&
      simplify(remainder(address, value.type.lanes)) == Index(0) && !reads_itself(definition)) {
    return builder.stream({memory, address}, value);
  }
  if (const int64_t ahead = lookahead(site, definition.array, definition.coordinates[0])) {
    prefetch(site, memory, address + ahead);
  }
  if (is_whole) return builder.store({memory, address}, value);
  builder.store({memory, address, LaneRange{0, count}}, value);
}

void store_together(Site& site, const Definition& definition, const Values& values,
                    const Cover& cover) {
  Builder& builder = site.builder();
  const int memory = site.workspace().memory(definition.array);
  std::vector<Picks> wanted;
  for (const Window& window : cover.windows) {
    Picks& picks = wanted.emplace_back(values.front().type.lanes);
    for (size_t offset = 0; offset < window.cells.size(); ++offset) {
      const Pick pick = picks[offset] = window.cells[offset].front();
      if (!cover.is_sparse()) continue;
      builder.store({memory, window.address + static_cast<int64_t>(offset)},
                    builder.extract(values[pick.source], pick.lane));
    }
  }
  if (cover.is_sparse()) return;
  const Values vectors = regroup(builder, values, wanted);
  for (size_t number = 0; number < vectors.size(); ++number) {
    const Window& window = cover.windows[number];
    write(site, definition, window.address, vectors[number],
          static_cast<int64_t>(window.cells.size()));
  }
}

void store_each_lane(const Site& site, int memory, const Index& index, int point, Value value) {
  const Lanes lanes = site.lanes(point);
  const Index lane =
      site.workspace().pool().loop("l", minimum(lanes.active.value_or(lanes.live), lanes.live));
  site.builder().loop(lane, {}, [&](const Values&) {
    site.builder().store({memory, site.pinned(point, lane).at(index, 0)},
                         site.builder().extract(value, lane));
    return Values();
  });
}

}  // namespace

Value load(Site& site, Expression source, int point) {
  const int memory = site.workspace().memory(source->number);
  const Lanes lanes = site.lanes(point);
  const Index address = site.at(source->indices[0], point);
  const Index moving = part_with(address, lanes.variable);
  const bool sure = is_sure(site, source, point);
  if (moving.is_constant()) return read(site, memory, address, 1, sure ? 1 : 0);
  if (moving == lanes.variable) {
    if (const int64_t ahead = lookahead(site, source->number, source->indices[0])) {
      prefetch(site, memory, address - moving + ahead);
    }
    return read(site, memory, address - moving, lanes.width, sure ? lanes.live : 0);
  }
  const std::vector<int> points = site.points(source);
  const std::optional<Cover> found = cover(site, source->indices[0], points, false);
  if (!found) return site.each_lane(source, point);
  load_together(site, source, points, *found);
  return site.value(source, point);
}

bool reads_itself(const Definition& definition) {
  return std::ranges::count(loads_of(definition), definition.array, &Node::number) != 0;
}

void store(Site& site, const Definition& definition) {
  Builder& builder = site.builder();
  const int memory = site.workspace().memory(definition.array);
  const Index& index = definition.coordinates[0];
  std::vector<int> scattered;
  Values values;
  for (const int point : site.points()) {
    const Lanes lanes = site.lanes(point);
    const Value value = builder.broadcast(site.value(definition.value, point), lanes.width);
    const Index address = site.at(index, point);
    if (lanes.width == 1) {
      builder.store({memory, address}, value);
    } else if (part_with(address, lanes.variable) == lanes.variable) {
      write(site, definition, address - lanes.variable, value, lanes.active.value_or(lanes.live));
    } else {
      scattered.push_back(point);
      values.push_back(value);
    }
  }
  if (scattered.empty()) return;
  if (!site.lanes(0).active) {
    if (const std::optional<Cover> found = cover(site, index, scattered, true)) {
      return store_together(site, definition, values, *found);
    }
  }
  for (size_t number = 0; number < scattered.size(); ++number) {
    store_each_lane(site, memory, index, scattered[number], values[number]);
  }
}

}  // namespace quorem::codegen
