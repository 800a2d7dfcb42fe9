#include <algorithm>
#include <bit>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/math/number.h"
#include "codegen/schedule/common/sort_keys.h"
#include "codegen/schedule/gpu/ordered/ordered.h"

namespace quorem::codegen::gpu {
namespace {

/// How many sorted runs a kernel merges. More need more searches, and fewer need more kernels.
constexpr int64_t kWays = 8;

/// One pass of a multiway merge sort. Each element finds its rank in the merged run by a binary
/// search of each of the `ways` input runs.
struct Merge {
  /// The length of an input run, a power of two.
  int64_t run;
  int64_t ways;
  /// The load of the keys, which are sorted within each run.
  Expression keys;

  Value rank(EmitContext& context, const Index& line, DType dtype) const {
    Builder& builder = context.builder();
    Workspace& workspace = context.workspace();
    const auto number = [&](const Index& index) {
      return Number(builder, builder.index(index, dtype));
    };
    const Number own(builder, context.value(keys, 0));
    const Index place = context.at(line, 0);
    const Index first = floor_divide(place, run * ways) * (run * ways);
    const Number last = number(line.upper());

    const auto precedes = [&](Number other) {
      const Index read = bind_below(workspace, extent(line), lesser(other, last).value());
      const Number theirs =
          own.with(context.value(workspace.pool().substitute(keys, {{line, read}}), 0));
      return (other <= last) & ((theirs < own) | ((theirs == own) & (other < number(place))));
    };
    const Index way = workspace.pool().loop("s", ways);
    return builder.loop(way, {number(first).value()}, [&](const Values& so_far) {
      const Number begin = number(first + way * run);
      // A branchless binary search: the stride halves down to 1, which is then taken once more.
      const Index step = workspace.pool().loop("s", std::bit_width(static_cast<uint64_t>(run)));
      const Value end = builder.loop(step, {begin.value()}, [&](const Values& reached) {
        const Number from = begin.with(reached[0]);
        const Number to = from + greater(number(run / 2) >> number(step), 1);
        return Values{select(precedes(to - 1), to, from).value()};
      })[0];
      return Values{(begin.with(so_far[0]) + (begin.with(end) - begin)).value()};
    })[0];
  }
};

}  // namespace

void add_sort(KernelList& list, const Definition& definition) {
  ExpressionPool& pool = list.pool();
  const Index& line = line_of(definition);
  const int64_t longest = largest(extent(line));
  // The dtype must hold the positions past the end that a search may probe.
  const DType dtype = index_dtype(line * (2 * kWays) + kLongestSerialLine);
  const auto load = [&](const Definition& made) {
    return pool.load(made.value->dtype, made.array, made.coordinates);
  };
  const bool gives_values = definition.value->kind == ExpressionNode::Kind::Sort;
  const Expression operand = definition.value->operands[0];
  const Definition unsorted =
      list.define(definition.loops, gives_values ? sort_key(pool, operand) : operand);
  list.add_map(unsorted);

  Merge merge{.run = 1, .ways = std::min(longest, kLongestSerialLine), .keys = load(unsorted)};
  Expression payload = gives_values ? operand : pool.cast(pool.index_value(line), dtype);
  // The values of `copies` are read at each element's old place, and stored at its new one.
  const auto add_merge = [&](const std::vector<Definition>& copies) {
    list.add("merge", definition.loops, [&](EmitContext& context) {
      Workspace& workspace = context.workspace();
      const Index rank = bind_below(workspace, extent(line), merge.rank(context, line, dtype));
      for (const Definition& copy : copies) {
        const Index address = context.at(substitute(copy.coordinates[0], {{line, rank}}), 0);
        context.builder().store({workspace.memory(copy.array), address},
                                context.value(copy.value, 0));
      }
    });
  };
  while (merge.run * merge.ways < longest) {
    const std::vector copies = {list.define(definition.loops, merge.keys),
                                list.define(definition.loops, payload)};
    add_merge(copies);
    const int64_t run = merge.run * merge.ways;
    merge = {run, std::min(kWays, divide_up(longest, run)), load(copies[0])};
    payload = load(copies[1]);
  }
  Definition result = definition;
  result.value = pool.cast(payload, definition.value->dtype);
  add_merge({result});
}

}  // namespace quorem::codegen::gpu
