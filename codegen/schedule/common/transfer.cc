#include "codegen/schedule/common/transfer.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/common/regroup.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// Elements that one vector access at `address` covers.
struct Segment {
  Index address;
  /// For each offset, the lanes of the context that are there, each as an access's number and a
  /// lane.
  std::vector<LaneSources> positions;
};

struct Cover {
  std::vector<Segment> segments;
  size_t elements = 0;

  /// Whether scalar accesses would take no more instructions.
  bool is_sparse() const { return 2 * segments.size() > elements; }
};

/// An index at a point of the context.
using Access = std::pair<Index, int>;

/// Covers the elements of `accesses` with vector accesses. Nothing unless every lane's address is a
/// known distance from the first's. With `dense`, as stores need, a segment has no holes.
std::optional<Cover> cover(const EmitContext& context, const std::vector<Access>& accesses,
                           bool dense) {
  // Addresses that differ by a constant form a row. Rows stay in order of appearance.
  std::vector<std::pair<Index, std::map<int64_t, LaneSources>>> rows;
  for (size_t number = 0; number < accesses.size(); ++number) {
    const auto& [index, point] = accesses[number];
    const Lanes lanes = context.lanes(point);
    const Index address = context.at(index, point);
    const Index moving = part_with(address, lanes.variable);
    if (!is_tabular(moving, lanes.variable, context.workspace())) return std::nullopt;
    for (int lane = 0; lane < lanes.live; ++lane) {
      const Index element = address - moving + substitute(moving, {{lanes.variable, lane}});
      const Index start = element - element.offset();
      auto row = std::ranges::find_if(rows, [&](const auto& old) { return old.first == start; });
      if (row == rows.end()) row = rows.insert(row, {start, {}});
      row->second[element.offset()].push_back({static_cast<int>(number), lane});
    }
  }
  const int width = context.lanes(0).width;
  Cover result;
  for (auto& [start, positions] : rows) {
    const size_t before = result.segments.size();
    for (auto& [offset, picks] : positions) {
      int64_t distance = width;
      if (result.segments.size() > before) {
        const Segment& last = result.segments.back();
        distance = offset - last.address.offset();
        if (dense && std::cmp_not_equal(distance, last.positions.size())) distance = width;
      }
      if (distance >= width) {
        result.segments.push_back({start + offset, {}});
        distance = 0;
      }
      result.segments.back().positions.resize(distance + 1);
      result.segments.back().positions.back() = std::move(picks);
      ++result.elements;
    }
  }
  return result;
}

/// `width` elements from `address`, of which the first `sure` are known to be in the array.
Value read(const EmitContext& context, int memory, const Index& address, int width, int sure) {
  Builder& builder = context.builder();
  if (sure == width) return builder.load({memory, address}, width);
  const Memory described = builder.memory(memory);
  const Predicate inside = simplify(
      less_equal(Index(0), address) & less_equal(address + width, described.size), context.facts());
  if (inside.is_true()) return builder.load({memory, address}, width);
  if (sure > 0) return builder.load({memory, address, LaneRange{0, sure}}, width);
  if (width == 1) {
    return builder.branch(
        inside, [&] { return Values{builder.load({memory, address})}; },
        [&] { return Values{builder.constant({.dtype = described.dtype})}; })[0];
  }
  const Index first = simplify(maximum(-address, 0), context.facts());
  const Index last = simplify(minimum(described.size - address, width), context.facts());
  return builder.load({memory, address, LaneRange{first, last}}, width);
}

bool is_sure(const EmitContext& context, Expression source, int point) {
  const bool may_overrun = context.lanes(point).active && context.width(source) > 1;
  return !may_overrun && context.at(source->predicate, point).is_true();
}

/// `cover` is of each of `sources`, which load from one array, at each of `points`.
void load_together(EmitContext& context, std::span<const Expression> sources,
                   const std::vector<int>& points, const Cover& cover) {
  const Expression source = sources.front();
  const int memory = context.workspace().memory(source->number);
  const int width = context.lanes(0).width;
  const bool sure =
      std::ranges::all_of(points, [&](int point) { return is_sure(context, source, point); });
  const int64_t ahead = prefetch_distance(context, source->number, source->indices[0]);
  Values loaded;
  std::vector<LaneSources> wanted(sources.size() * points.size(), LaneSources(width));
  for (const Segment& segment : cover.segments) {
    const int used = static_cast<int>(segment.positions.size());
    if (!cover.is_sparse()) {
      if (ahead != 0) prefetch(context, memory, segment.address + ahead);
      loaded.push_back(read(context, memory, segment.address, width, sure ? used : 0));
    }
    for (int offset = 0; offset < used; ++offset) {
      if (segment.positions[offset].empty()) continue;
      if (cover.is_sparse()) {
        loaded.push_back(read(context, memory, segment.address + offset, 1, sure ? 1 : 0));
      }
      for (const LaneSource& user : segment.positions[offset]) {
        wanted[user.source][user.lane] = {static_cast<int>(loaded.size()) - 1, offset};
      }
    }
  }
  Values results;
  if (cover.is_sparse()) {
    for (const LaneSources& picks : wanted) {
      Values scalars;
      for (const LaneSource& pick : picks) scalars.push_back(loaded[std::max(pick.source, 0)]);
      results.push_back(context.builder().apply(Opcode::Build, scalars));
    }
  } else {
    results = regroup(context.builder(), loaded, wanted);
  }
  auto result = results.begin();
  for (const Expression each : sources) {
    for (const int point : points) context.remember(each, point, *result++);
  }
}

/// Where to read a contiguous vector whose lanes are all needed or all ignored: at its address,
/// clamped into the array. A masked load takes hundreds of cycles if it points at an absent page.
std::optional<Index> clamped_start(const EmitContext& context, Expression source, int point) {
  const Lanes lanes = context.lanes(point);
  const Predicate needed = context.at(source->predicate, point);
  const auto varies = [&](const Index& condition) { return depends_on(condition, lanes.variable); };
  const Index size = context.builder().memory(context.workspace().memory(source->number)).size;
  if (context.builder().target().is_gpu() || lanes.active || bounds(size).lower < lanes.live ||
      std::ranges::any_of(needed.conditions(), varies)) {
    return std::nullopt;
  }
  const Index start = context.at(source->indices[0], point) - lanes.variable;
  return simplify(minimum(maximum(start, 0), size - lanes.live), context.facts());
}

/// The first `count` lanes of `value`, to `address` in the array of `definition`.
void write(EmitContext& context, const Definition& definition, const Index& address, Value value,
           const Index& count) {
  Builder& builder = context.builder();
  const int memory = context.workspace().memory(definition.array);
  const Memory described = builder.memory(memory);
  const int bytes = itemsize(described.dtype);
  const bool is_whole = count == Index(value.type.lanes);
  const bool is_large = context.blocking().scatters ||
                        bounds(described.size).lower >= builder.target().streaming_bytes / bytes;
  // A non-temporal store of part of a cache line is slow, so it must provably be aligned.
  if (is_whole && is_large && described.space == Memory::Space::Argument &&
      value.type.lanes * bytes == kLineBytes &&
      simplify(remainder(address, value.type.lanes)) == Index(0) && !reads_itself(definition)) {
    return builder.stream({memory, address}, value);
  }
  if (const int64_t ahead =
          prefetch_distance(context, definition.array, definition.coordinates[0])) {
    prefetch(context, memory, address + ahead);
  }
  if (is_whole) return builder.store({memory, address}, value);
  builder.store({memory, address, LaneRange{0, count}}, value);
}

void store_together(EmitContext& context, const Definition& definition, const Values& values,
                    const Cover& cover) {
  Builder& builder = context.builder();
  const int memory = context.workspace().memory(definition.array);
  std::vector<LaneSources> wanted;
  for (const Segment& segment : cover.segments) {
    LaneSources& picks = wanted.emplace_back(values.front().type.lanes);
    for (size_t offset = 0; offset < segment.positions.size(); ++offset) {
      const LaneSource pick = picks[offset] = segment.positions[offset].front();
      if (!cover.is_sparse()) continue;
      builder.store({memory, segment.address + static_cast<int64_t>(offset)},
                    builder.extract(values[pick.source], pick.lane));
    }
  }
  if (cover.is_sparse()) return;
  const Values vectors = regroup(builder, values, wanted);
  for (size_t number = 0; number < vectors.size(); ++number) {
    const Segment& segment = cover.segments[number];
    write(context, definition, segment.address, vectors[number],
          static_cast<int64_t>(segment.positions.size()));
  }
}

void store_each_lane(const EmitContext& context, int memory, const Index& index, int point,
                     Value value) {
  const Lanes lanes = context.lanes(point);
  const Index lane =
      context.workspace().pool().loop("l", minimum(lanes.active.value_or(lanes.live), lanes.live));
  context.workspace().loop(lane, [&] {
    context.builder().store({memory, context.pinned(point, lane).at(index, 0)},
                            context.builder().extract(value, lane));
  });
}

}  // namespace

Value load(EmitContext& context, Expression source, int point) {
  const int memory = context.workspace().memory(source->number);
  const Lanes lanes = context.lanes(point);
  const Index address = context.at(source->indices[0], point);
  const Index moving = part_with(address, lanes.variable);
  const bool sure = is_sure(context, source, point);
  if (moving.is_constant()) return read(context, memory, address, 1, sure ? 1 : 0);
  if (moving == lanes.variable) {
    if (const int64_t ahead = prefetch_distance(context, source->number, source->indices[0])) {
      prefetch(context, memory, address - moving + ahead);
    }
    if (const auto safe = sure ? std::nullopt : clamped_start(context, source, point)) {
      return read(context, memory, *safe, lanes.width, lanes.live);
    }
    return read(context, memory, address - moving, lanes.width, sure ? lanes.live : 0);
  }
  const std::vector<int> points = context.points(source);
  std::span<const Expression> sources(&source, 1);
  for (const std::vector<Expression>& group : context.blocking().interleaved) {
    if (std::ranges::count(group, source) != 0) sources = group;
  }
  std::vector<Access> accesses;
  for (const Expression each : sources) {
    for (const int where : points) accesses.emplace_back(each->indices[0], where);
  }
  const std::optional<Cover> found = cover(context, accesses, false);
  if (!found) return context.each_lane(source, point);
  load_together(context, sources, points, *found);
  return context.value(source, point);
}

std::vector<std::vector<Expression>> interleaved_loads(const Definition& definition,
                                                       const Index& loop) {
  std::vector<std::vector<Expression>> groups;
  for (const Expression load : loads_of(definition)) {
    const Stride stride = stride_of(load->indices[0], loop);
    if (!stride.regular || std::abs(stride.step) < 2 || !load->predicate.is_true()) continue;
    auto group = std::ranges::find_if(groups, [&](const std::vector<Expression>& known) {
      const Index distance = load->indices[0] - known[0]->indices[0];
      return known[0]->number == load->number && distance.is_constant() &&
             std::abs(distance.offset()) < std::abs(stride.step);
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(load);
  }
  std::erase_if(groups, [](const std::vector<Expression>& group) { return group.size() < 2; });
  return groups;
}

bool reads_itself(const Definition& definition) {
  return std::ranges::count(loads_of(definition), definition.array, &ExpressionNode::number) != 0;
}

void store(EmitContext& context, const Definition& definition) {
  Builder& builder = context.builder();
  const int memory = context.workspace().memory(definition.array);
  const Index& index = definition.coordinates[0];
  std::vector<Access> scattered;
  Values values;
  for (const int point : context.points()) {
    const Lanes lanes = context.lanes(point);
    const Value value = builder.broadcast(context.value(definition.value, point), lanes.width);
    const Index address = context.at(index, point);
    if (lanes.width == 1) {
      builder.store({memory, address}, value);
    } else if (part_with(address, lanes.variable) == lanes.variable) {
      write(context, definition, address - lanes.variable, value,
            lanes.active.value_or(lanes.live));
    } else {
      scattered.emplace_back(index, point);
      values.push_back(value);
    }
  }
  if (scattered.empty()) return;
  if (!context.lanes(0).active) {
    if (const std::optional<Cover> found = cover(context, scattered, true)) {
      return store_together(context, definition, values, *found);
    }
  }
  for (size_t number = 0; number < scattered.size(); ++number) {
    store_each_lane(context, memory, index, scattered[number].second, values[number]);
  }
}

}  // namespace quorem::codegen
