#include "codegen/schedule/common/prefetch.h"

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"

namespace quorem::codegen {

namespace {

/// Prefetches past a loop's end are wasted, so the loop must be this many prefetch distances long.
constexpr int64_t kLongLoop = 12;
/// A plan whose inputs are this many times the size of L2 finds none of them still there.
constexpr int64_t kEvictingMultiple = 32;
/// A gather that takes one element in this many, or more, reads nearly every cache line of a row.
constexpr int64_t kWidestSpacing = 4;

bool is_larger(const Memory& memory, int64_t bytes) {
  return largest(memory.size) > bytes / itemsize(memory.dtype);
}

}  // namespace

void mark_evicted_inputs(Pipeline& pipeline, const Target& target) {
  std::vector<bool> is_written(pipeline.arrays.size());
  for (const Stage& stage : pipeline.stages) {
    for (const Definition& definition : stage.definitions) is_written[definition.array] = true;
  }
  const auto bytes = [](const Array& array) {
    return largest_count(array.shape) * itemsize(array.dtype);
  };
  auto room = static_cast<double>(kEvictingMultiple * target.level2_bytes);
  for (size_t array = 0; array < is_written.size(); ++array) {
    if (!is_written[array]) room -= bytes(pipeline.arrays[array]);
  }
  if (room >= 0) return;
  pipeline.evicts = true;
  for (size_t number = 0; number < is_written.size(); ++number) {
    Array& array = pipeline.arrays[number];
    array.is_evicted =
        !is_written[number] && bytes(array) > static_cast<double>(target.level1_bytes);
  }
}

bool is_uncached(Workspace& workspace, int array) {
  const Memory memory = workspace.builder().memory(workspace.memory(array));
  if (memory.space != Memory::Space::Argument) return false;
  return is_larger(memory, workspace.target().level2_bytes) ||
         (is_larger(memory, workspace.target().level1_bytes) &&
          workspace.pipeline().arrays[array].is_evicted);
}

int64_t prefetch_distance(const EmitContext& context, int array, const Index& address) {
  Workspace& workspace = context.workspace();
  const Target& target = workspace.target();
  const Blocking& blocking = context.blocking();
  if (target.is_gpu() || !blocking.peel || workspace.is_fetched(array)) return 0;
  const Memory memory = context.builder().memory(workspace.memory(array));
  const bool is_panel = array == blocking.panel && is_larger(memory, target.level1_bytes);
  if (!is_panel && !is_uncached(workspace, array)) return 0;

  std::vector<std::pair<Axis, int64_t>> moving;
  int64_t bytes = itemsize(memory.dtype);
  for (const auto* axes : {&blocking.loops, &blocking.reduction}) {
    for (const Axis& axis : *axes) {
      const int64_t size = context.domain()[axis.loop].size;
      const Stride stride = stride_of(address, axis.loop);
      if (size == 1 || stride.is_zero()) continue;
      if (stride.regular) {
        moving.emplace_back(axis, stride.step);
      } else {
        moving.clear();
      }
      bytes *= std::min<int64_t>(axis.step(), size);
    }
  }
  // Prefetch along the innermost loop that is long, or that is contiguous with the loop outside it;
  // failing that, along the outermost.
  int64_t distance = 0;
  while (!moving.empty()) {
    const auto [axis, stride] = moving.back();
    moving.pop_back();
    const int64_t size = context.domain()[axis.loop].size;
    const int64_t blocks = divide_up(target.prefetch_bytes, bytes);
    const int64_t trips = divide_up(size, axis.step());
    distance = stride * axis.step() * blocks;
    const bool is_carried_on = trips > 1 && !moving.empty() && stride == 1 &&
                               moving.back().first.step() == 1 &&
                               std::abs(moving.back().second - size) <= axis.lanes;
    if (is_carried_on || trips >= kLongLoop * blocks) break;
    bytes *= trips;
  }
  return distance;
}

void prefetch(EmitContext& context, int memory, const Index& address) {
  const Memory described = context.builder().memory(memory);
  // Scratch is at worst in L2, where a hint for every other line is enough.
  const int64_t lines = described.space == Memory::Space::Scratch ? 2 : 1;
  const int64_t line = lines * kLineBytes / itemsize(described.dtype);
  // A vector that straddles two lines shares the first with the vector before it.
  const int64_t last = round_up(address.offset() + 1, line) - 1;
  const Index fetched = address - address.offset() + last;
  if (context.note_prefetch(memory, fetched)) context.builder().prefetch({memory, fetched});
}

void prefetch_next_row(EmitContext& context, Expression lookup, int point) {
  Workspace& workspace = context.workspace();
  const Blocking& blocking = context.blocking();
  if (workspace.target().is_gpu() || !blocking.peel || blocking.loops.size() < 2) return;
  const Axis& along = blocking.loops.back();
  const Index& row = blocking.loops.end()[-2].loop;
  const Index& position = lookup->indices[0];
  const int64_t length = largest(extent(position));
  const int64_t spacing = divide_up(length, std::max<int64_t>(largest(extent(along.loop)), 1));
  if (along.lanes == 1 || !context.domain().is_whole(along.loop) || spacing > kWidestSpacing)
    return;
  for (const Expression load : nodes_of(lookup->operands[1])) {
    if (load->kind != ExpressionNode::Kind::Load || load->format) continue;
    const Index& address = load->indices[0];
    const Stride next = stride_of(address, row);
    const int64_t bytes = itemsize(load->dtype);
    const auto is_bound = [&](const Index& variable) {
      return variable == position || lookup->depends_on(variable);
    };
    if (part_with(address, position) != position || !next.regular || next.step == 0 ||
        !std::ranges::all_of(load->free, is_bound) ||
        length > workspace.target().level2_bytes / 4 / bytes ||
        !is_uncached(workspace, load->number)) {
      continue;
    }
    const Index ahead = context.at(address - position + along.loop * spacing + next.step, point);
    const Index first = ahead - part_with(ahead, context.lanes(point).variable);
    for (int64_t element = 0; element < along.lanes * spacing; element += kLineBytes / bytes) {
      prefetch(context, workspace.memory(load->number), first + element);
    }
  }
}

void prefetch_listed(EmitContext& context) {
  for (const auto& [array, address] : context.blocking().prefetches) {
    const Index placed = context.at(address, 0);
    prefetch(context, context.workspace().memory(array),
             placed - part_with(placed, context.lanes(0).variable));
  }
}

}  // namespace quorem::codegen
