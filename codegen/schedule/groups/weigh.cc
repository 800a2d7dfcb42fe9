#include "codegen/schedule/groups/weigh.h"

#include <bit>
#include <utility>

#include "codegen/arithmetic/number.h"
#include "codegen/arithmetic/transcendental/exponential.h"
#include "codegen/schedule/blocks/prefetch.h"
#include "codegen/schedule/blocks/sweep.h"
#include "codegen/schedule/blocks/transfer.h"
#include "codegen/schedule/ordered/ordered.h"

namespace quorem::codegen {

namespace {

Number read_cells(Site& site, Expression cells) { return {site.builder(), site.value(cells, 0)}; }

void write_cells(const Site& site, Expression cells, Number value) {
  Site inner = site.assuming({});
  inner.remember(cells, 0, value.value());
  store(inner, {.array = cells->number, .coordinates = cells->indices, .value = cells});
}

void weigh_rows(Site& rows, const Weighing& weighing, const Index& along) {
  const Predicate& guard = weighing.guard;
  const Number old = read_cells(rows, weighing.peak);
  const auto raise = [&](Site& site, Values peaks) {
    for (const int point : site.points()) {
      const Number before = old.with(peaks[point]);
      Number raised = greater(old.with(site.value(weighing.scores, point)), before);
      if (!site.at(guard, point).is_true()) {
        raised = select(old.with(site.truth(guard, point)), raised, before);
      }
      peaks[point] = raised.value();
    }
    return peaks;
  };
  const Sweep in_pairs{
      {.loop = along, .unroll = 2}, guard, {guard.conditions().begin(), guard.conditions().end()}};
  const Values peaks = sweep(rows, in_pairs, Values(2, old.value()), raise);
  const Number peak = greater(old.with(peaks[0]), old.with(peaks[1]));

  const Number lowest = old.with(rows.builder().constant(lowest_peak(old.dtype())));
  const Number used = greater(peak, lowest);
  write_cells(rows, weighing.peak, peak);
  write_cells(rows, weighing.decay, exp_of_nonpositive(greater(old, lowest) - used));
  sweep(rows, {{along}, guard}, {}, [&](Site& site, const Values&) {
    prefetch_listed(site);
    write_cells(site, weighing.scores,
                exp_of_nonpositive(read_cells(site, weighing.scores) - used));
    return Values();
  });
}

}  // namespace

void weigh(Workspace& workspace, const Weighing& weighing, const std::vector<Index>& rows,
           const Index& along, const Domain& chunk, std::vector<Fetch> fetches) {
  Blocking blocking{.prefetches = std::move(fetches)};
  for (const Index& loop : rows) blocking.loops.push_back({loop});
  // One vector of several registers has their instructions take turns, which hides the latency.
  blocking.loops.back().lanes =
      static_cast<int>(std::bit_ceil(static_cast<uint64_t>(chunk[rows.back()].size)));
  Site root(workspace, chunk, blocking);
  sweep_all(root, blocking.loops, [&](Site& site) { weigh_rows(site, weighing, along); });
}

}  // namespace quorem::codegen
