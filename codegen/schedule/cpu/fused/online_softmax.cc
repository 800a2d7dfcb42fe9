#include "codegen/schedule/cpu/fused/online_softmax.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "codegen/math/number.h"
#include "codegen/math/transcendental/functions.h"
#include "codegen/schedule/common/lines.h"
#include "codegen/schedule/common/loop_partitioning.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/common/transfer.h"

namespace quorem::codegen {

namespace {

Number read_elements(EmitContext& context, Expression elements) {
  return {context.builder(), context.value(elements, 0)};
}

void write_elements(const EmitContext& context, Expression elements, Number value) {
  EmitContext inner = context.assuming({});
  inner.remember(elements, 0, value.value());
  store(inner, {.array = elements->number, .coordinates = elements->indices, .value = elements});
}

void update_rows(EmitContext& rows, const OnlineSoftmax& softmax, const Index& along) {
  const Predicate& guard = softmax.guard;
  const Number old = read_elements(rows, softmax.running_max);
  const auto raise = [&](EmitContext& context, Values running_maxima) {
    for (const int point : context.points()) {
      const Number before = old.with(running_maxima[point]);
      Number raised = greater(old.with(context.value(softmax.scores, point)), before);
      if (!context.at(guard, point).is_true()) {
        raised = select(old.with(context.truth(guard, point)), raised, before);
      }
      running_maxima[point] = raised.value();
    }
    return running_maxima;
  };
  const PartitionedLoop in_pairs{
      {.loop = along, .unroll = 2}, guard, {guard.conditions().begin(), guard.conditions().end()}};
  const Values running_maxima = partition_loop(rows, in_pairs, Values(2, old.value()), raise);
  const Number running_max = greater(old.with(running_maxima[0]), old.with(running_maxima[1]));

  const Number lowest = old.with(rows.builder().constant(lowest_running_max(old.dtype())));
  const Number used = greater(running_max, lowest);
  write_elements(rows, softmax.running_max, running_max);
  write_elements(rows, softmax.rescale, exp_of_nonpositive(greater(old, lowest) - used));
  const auto weigh = [&](EmitContext& context, Values sums) {
    prefetch_listed(context);
    const Number weights =
        exp_of_nonpositive(read_elements(context, softmax.scores) - used, softmax.halvings);
    write_elements(context, softmax.scores, weights);
    const bool is_visible = context.at(guard, 0).is_true();
    return Values{(old.with(sums[0]) +
                   (is_visible ? weights : select(old.with(context.truth(guard, 0)), weights, 0)))
                      .value()};
  };
  const Values zeros = {old.constant(0).broadcast(old.lanes()).value()};
  write_elements(
      rows, softmax.chunk_sum,
      old.with(partition_loop(rows, {{along}, guard, in_pairs.conditions}, zeros, weigh)[0]));
}

}  // namespace

void write_online_softmax(Workspace& workspace, const OnlineSoftmax& softmax,
                          const std::vector<Index>& rows, const Index& along,
                          const IterationDomain& chunk, std::vector<Fetch> fetches) {
  Blocking blocking{.prefetches = std::move(fetches)};
  for (const Index& loop : rows) blocking.loops.push_back({loop});
  // A vector that spans several registers interleaves their instructions, which hides latency.
  const Target& target = workspace.target();
  blocking.loops.back().lanes =
      std::min(target.block_vectors * target.vector_bytes / itemsize(softmax.scores->dtype),
               static_cast<int>(std::bit_ceil(static_cast<uint64_t>(chunk[rows.back()].size))));
  EmitContext root(workspace, chunk, blocking);
  partition_loops(root, blocking.loops,
                  [&](EmitContext& context) { update_rows(context, softmax, along); });
}

}  // namespace quorem::codegen
