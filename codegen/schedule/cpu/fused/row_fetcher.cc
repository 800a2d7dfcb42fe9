#include "codegen/schedule/cpu/fused/row_fetcher.h"

#include <algorithm>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/cpu/strategies/blocking.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// The lines that one block of a fetcher may prefetch for one array.
constexpr int64_t kMostLinesInABlock = 64;

/// Butterflies take a row in many streams at once, which the hardware does not follow. So each
/// block of `fetcher` prefetches its share of the whole row, in order.
void fetch_streams(Workspace& workspace, const Stage& stage, RowFetcher& fetcher, int array,
                   const Index& address, int rows_on) {
  const Stride row = stride_of(address, stage.shared.back());
  Index start;
  for (const Index& loop : stage.shared) start = start + part_with(address, loop);
  const symbolic::Interval own = bounds(address - start);
  if (!row.regular || own.lower < 0 || own.upper >= row.step ||
      !std::ranges::all_of(
          variables(start),
          [&](const Index& variable) { return std::ranges::count(stage.shared, variable) != 0; })) {
    return;
  }
  Index block;
  int64_t blocks = 1;
  for (const Axis& axis : fetcher.blocking.loops) {
    if (std::ranges::count(stage.shared, axis.loop) != 0) continue;
    const int64_t count = divide_up(largest(extent(axis.loop)), axis.step());
    block = (block * count) + floor_divide(axis.loop, axis.step());
    blocks *= count;
  }
  const int64_t line = kLineBytes / itemsize(workspace.pipeline().arrays[array].dtype);
  const int64_t lines = divide_up(row.step, line * blocks);
  if (lines > kMostLinesInABlock) return;
  for (int64_t k = 0; k < lines; ++k) {
    fetcher.blocking.prefetches.push_back(
        {array, start + (rows_on * row.step) + (((block * lines) + k) * line)});
  }
  workspace.set_fetched(array);
}

/// Has `fetcher` prefetch the row of `address` that is `rows_on` rows ahead, if that is contiguous
/// and as long as the fetcher's own loop.
void fetch_row(Workspace& workspace, const Stage& stage, RowFetcher& fetcher, int array,
               const Index& address, int rows_on) {
  if (workspace.is_fetched(array) || !is_uncached(workspace, array)) return;
  if (!selectors_of(fetcher.normalised.value).empty()) {
    return fetch_streams(workspace, stage, fetcher, array, address, rows_on);
  }
  const Axis axis = fetcher.blocking.loops.back();
  std::vector<Index> own = variables(address);
  std::erase_if(own, [&](const Index& loop) { return std::ranges::count(stage.shared, loop); });
  if (own.size() != 1 || extent(own[0]) != extent(axis.loop) ||
      part_with(address, own[0]) != own[0]) {
    return;
  }
  const Index later = address + rows_on * stride_of(address, stage.shared.back()).step;
  for (int lane = 0; lane < axis.step(); lane += axis.lanes) {
    fetcher.blocking.prefetches.push_back({array, later - own[0] + axis.loop + lane});
  }
  workspace.set_fetched(array);
}

}  // namespace

std::optional<RowFetcher> choose_row_fetcher(Workspace& workspace, const Stage& stage,
                                             const IterationDomain& row) {
  const Target& target = workspace.target();
  const auto busyness = [](const Definition& definition) {
    return reduction_of(definition) == nullptr ? work(definition) : 0;
  };
  const Definition& busiest = *std::ranges::max_element(stage.definitions, {}, busyness);
  if (stage.shared.empty() || busyness(busiest) == 0) return std::nullopt;
  RowFetcher fetcher{
      .original = &busiest,
      .normalised = normalise_loops(workspace.pipeline(), busiest, row.partial_loops())};
  fetcher.blocking = choose_blocking(fetcher.normalised, row, target);
  if (fetcher.blocking.loops.empty() || fetcher.blocking.loops.back().lanes == 1)
    return std::nullopt;
  // This row and the next, of both input and output, must fit L2.
  const double row_bytes = row.volume(fetcher.normalised.loops) * itemsize(busiest.value->dtype);
  if (4 * row_bytes > static_cast<double>(target.level2_bytes)) return std::nullopt;

  for (const Definition& definition : stage.definitions) {
    for (const Expression load : loads_of(definition)) {
      fetch_row(workspace, stage, fetcher, load->number, load->indices[0], 1);
    }
  }
  const Definition& last = stage.definitions.back();
  const double written = iterations(last.loops) * itemsize(last.value->dtype);
  if (written < static_cast<double>(target.streaming_bytes)) {
    fetch_row(workspace, stage, fetcher, last.array, last.coordinates[0],
              &last == &busiest ? 1 : 0);
  }
  return fetcher;
}

}  // namespace quorem::codegen
