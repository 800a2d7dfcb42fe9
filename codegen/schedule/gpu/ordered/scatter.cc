#include <functional>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/gpu/ordered/ordered.h"

namespace quorem::codegen::gpu {
namespace {

/// Runs `body` with the index variable of `scatter` bound to the clamped position at `context`.
/// Runs nothing if the target axis is empty.
void at_position(EmitContext& context, Expression scatter, const std::function<void()>& body) {
  const Index& variable = scatter->indices[1];
  context.workspace().when(less(Index(0), extent(variable)), [&] {
    context.builder().bind(variable, context.clamped(scatter->operands[0], variable, 0));
    body();
  });
}

Location location_of(const EmitContext& context, const Definition& definition) {
  return {context.workspace().memory(definition.array), context.at(definition.coordinates[0], 0)};
}

/// The last write to an element wins: an atomic maximum finds its position, and only it is stored.
void add_last_stores(KernelList& list, const Definition& definition,
                     const std::vector<Index>& loops) {
  const Expression scatter = definition.value;
  const Index& line = line_of(definition);
  const DType dtype = index_dtype(line);
  std::vector<Index> distinct = loops_across(definition);
  std::erase_if(distinct,
                [&](const Index& loop) { return !scatter->operands[0]->depends_on(loop); });
  distinct.push_back(scatter->indices[1]);
  const Definition winners = list.define(distinct, list.pool().constant({.dtype = dtype}));
  list.add_map(winners);

  distinct.back() = line;
  list.add("scatter", distinct, [&](EmitContext& context) {
    at_position(context, scatter, [&] {
      context.builder().store_atomically(Opcode::Max, location_of(context, winners),
                                         context.builder().index(context.at(line, 0), dtype));
    });
  });
  list.add("scatter", loops, [&](EmitContext& context) {
    Builder& builder = context.builder();
    const auto write = [&] {
      store(context, store_of(list.pool(), definition));
      return Values();
    };
    at_position(context, scatter, [&] {
      const Value winner = builder.load(location_of(context, winners));
      const Value own = builder.index(context.at(line, 0), dtype);
      builder.branch(builder.apply(Opcode::Equal, {winner, own}), write, {});
    });
  });
}

}  // namespace

void add_scatter(KernelList& list, const Definition& definition) {
  const Expression scatter = definition.value;
  const Index& line = line_of(definition);
  std::vector<Index> loops = loops_across(definition);
  if (largest(extent(line)) <= kLongestSerialLine) {
    return list.add("scatter", loops, [&](EmitContext& outer) {
      const Index step = list.pool().loop("s", extent(line));
      outer.workspace().loop(step, [&] {
        EmitContext context = outer.inner({.loop = line, .base = step});
        at_position(context, scatter, [&] { store(context, store_of(list.pool(), definition)); });
      });
    });
  }
  const bool writes_rows =
      !loops.empty() && stride_of(definition.coordinates[0], loops.back()).is_unit();
  loops.insert(loops.end() - (writes_rows ? 1 : 0), line);
  if (scatter->kind == ExpressionNode::Kind::Scatter)
    return add_last_stores(list, definition, loops);
  if (is_floating(scatter->dtype)) return add_sorted_sums(list, definition, loops);
  list.add("scatter", loops, [&](EmitContext& context) {
    at_position(context, scatter, [&] {
      context.builder().store_atomically(Opcode::Add, location_of(context, definition),
                                         context.value(scatter->operands[1], 0));
    });
  });
}

}  // namespace quorem::codegen::gpu
