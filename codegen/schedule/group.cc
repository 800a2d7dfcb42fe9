#include "codegen/schedule/group.h"

#include <algorithm>
#include <bit>
#include <map>
#include <span>
#include <utility>

#include "codegen/gpu/schedule.h"
#include "codegen/quantized/block_product.h"
#include "codegen/quantized/decode.h"
#include "codegen/schedule/blocks/nest.h"
#include "codegen/schedule/row_fetcher.h"
#include "codegen/schedule/strategies/blocking.h"
#include "codegen/schedule/strategies/strategy.h"
#include "codegen/stage/analysis.h"
#include "codegen/stage/loops.h"

namespace quorem::codegen {

namespace {

/// The factor that is not tiled is read again for each tile, straight from its array. That is cheap
/// only while it is this narrow one way or the other, as attention's keys and values are.
constexpr double kWidestReread = 256;

std::span<const Definition> producers(const Stage& stage) {
  return std::span(stage.definitions).first(stage.definitions.size() - 1);
}

bool is_scratch(const Stage& stage, int array) {
  return std::ranges::count(producers(stage), array, &Definition::array) != 0;
}

std::vector<Index> shared_among(const Stage& stage, const std::vector<Index>& loops) {
  std::vector<Index> found;
  std::ranges::copy_if(loops, std::back_inserter(found),
                       [&](const Index& loop) { return std::ranges::count(stage.shared, loop); });
  return found;
}

/// The shared loop along which a contraction reuses a factor, if any does.
std::optional<Index> reused_loop(const Stage& stage) {
  for (const Definition& definition : stage.definitions) {
    const std::optional<Factors> factors = factors_of(definition);
    if (!factors) continue;
    for (const auto* side : {&factors->left_loops, &factors->right_loops}) {
      const std::vector<Index> shared = shared_among(stage, *side);
      if (!shared.empty()) return shared.back();
    }
  }
  return std::nullopt;
}

/// The shared loop to tile, if single rows would leave vectors or cache lines mostly unused.
std::optional<Index> tiled_loop(const Stage& stage, const Target& target) {
  if (stage.shared.empty()) return std::nullopt;
  if (const std::optional<Index> reused = reused_loop(stage)) return reused;
  std::vector<double> contiguous(stage.shared.size());
  double traffic = 0;
  double longest_row = 0;
  for (const Definition& definition : stage.definitions) {
    const auto count = [&](int array, const Index& address) {
      if (is_scratch(stage, array)) return;
      const double touched = iterations(variables(address));
      traffic += touched;
      longest_row = std::max(longest_row, touched / iterations(stage.shared));
      for (size_t axis = 0; axis < stage.shared.size(); ++axis) {
        if (stride_of(address, stage.shared[axis]).is_unit()) contiguous[axis] += touched;
      }
    };
    count(definition.array, definition.coordinates[0]);
    for (const Expression load : loads_of(definition)) count(load->number, load->indices[0]);
  }
  const auto best = std::ranges::max_element(contiguous);
  if (*best * 4 >= traffic) return stage.shared[best - contiguous.begin()];
  if (longest_row < 2 * lanes_for(stage.definitions.back(), target)) return stage.shared.back();
  return std::nullopt;
}

double scratch_bytes_of_row(const Pipeline& pipeline, const Stage& stage) {
  double bytes = 0;
  for (const Definition& definition : producers(stage)) {
    const Array& array = pipeline.arrays[definition.array];
    bytes += largest_count(array.shape) * itemsize(array.dtype);
  }
  return bytes;
}

/// One tile for each shared loop, of which at most one is more than a single row.
Tiling row_tiles(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  Tiling tiling = unit_tiles(stage.shared);
  const std::optional<Index> loop = tiled_loop(stage, target);
  if (!loop) return tiling;
  const int lanes = lanes_for(stage.definitions.back(), target);
  const double fitting =
      static_cast<double>(target.scratch_bytes) / scratch_bytes_of_row(pipeline, stage);
  int64_t size = int64_t{lanes} * target.vector_registers / 8;
  while (size > lanes && static_cast<double>(size) > fitting) size /= 2;
  std::ranges::find(tiling, *loop, &Tile::loop)->size = size;
  return tiling;
}

int64_t rows_in(const Tiling& tiling) {
  int64_t rows = 1;
  for (const Tile& tile : tiling) rows *= std::min(tile.size, Domain()[tile.loop].size);
  return rows;
}

double work(const Stage& stage) {
  double total = 0;
  for (const Definition& definition : stage.definitions) total += work(definition);
  return total;
}

bool keeps_reuse(const Stage& stage, const Definition& definition, const Tiling& tiling) {
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors) return true;
  const std::vector<Index> left = shared_among(stage, factors->left_loops);
  const std::vector<Index> right = shared_among(stage, factors->right_loops);
  if (left.empty() && right.empty()) return true;
  if (!left.empty() && !right.empty()) return false;
  const std::vector<Index>& cut = left.empty() ? right : left;
  const std::vector<Index>& other = left.empty() ? factors->left_loops : factors->right_loops;
  const int64_t size = std::ranges::find(tiling, cut.back(), &Tile::loop)->size;
  const double depth = iterations(reduction_of(definition)->indices);
  return size > 1 && 2 * largest(extent(cut.back())) > size / 2 &&
         std::min(depth, iterations(other)) <= kWidestReread;
}

}  // namespace

bool is_good_group(Pipeline& pipeline, const Stage& stage, const Target& target) {
  Stage flat = stage;
  for (Definition& definition : flat.definitions) {
    definition = flatten_accesses(pipeline, std::move(definition));
  }
  if (std::ranges::any_of(flat.definitions, sums_along_blocks)) return false;
  expand_decodes(pipeline.pool, flat);
  if (target.is_gpu()) return gpu::is_good_group(pipeline, flat, target);
  const Tiling tiling = row_tiles(pipeline, flat, target);
  const double bytes = scratch_bytes_of_row(pipeline, flat) * static_cast<double>(rows_in(tiling));
  const double useful_tasks = std::min<double>(
      2.0 * target.threads, work(flat) / 4 / static_cast<double>(target.task_work));
  return bytes <= static_cast<double>(target.scratch_bytes) &&
         tile_count(tiling, {}) >= useful_tasks &&
         std::ranges::all_of(flat.definitions, [&](const Definition& definition) {
           return keeps_reuse(flat, definition, tiling);
         });
}

void write_group(Workspace& workspace, Stage stage) {
  Pipeline& pipeline = workspace.pipeline();
  const Target& target = workspace.target();
  stage = merge_shared_loops(pipeline, std::move(stage));
  const Tiling tiling = row_tiles(pipeline, stage, target);
  const int64_t rows = rows_in(tiling);
  std::map<int, int> scratch;
  for (const Definition& definition : producers(stage)) {
    const Array array = pipeline.arrays[definition.array];
    const auto count = static_cast<int64_t>(largest_count(array.shape));
    scratch[definition.array] = workspace.scratch(array.dtype, std::max<int64_t>(count * rows, 1));
  }

  const double row_work = work(stage) / std::max(iterations(stage.shared), 1.0);
  const Domain task =
      workspace.distribute(grow(tiling, {}, static_cast<double>(target.task_work) / row_work));
  workspace.for_tiles(tiling, task, [&](const Domain& tile) {
    Index row;
    for (const Index& loop : stage.shared) {
      if (tile[loop].size > 1) row = loop - tile[loop].begin;
    }
    const auto place = [&](int& array, Index& address) {
      const auto found = scratch.find(array);
      if (found == scratch.end()) return;
      array = found->second;
      address = address * rows + row;
    };
    Stage placed = stage;
    for (Definition& definition : placed.definitions) {
      place(definition.array, definition.coordinates[0]);
      definition.value = pipeline.pool.rewrite(definition.value, [&](Node& node) {
        if (node.kind == Node::Kind::Load) place(node.number, node.indices[0]);
      });
    }
    const std::optional<RowFetcher> fetcher =
        rows == 1 ? choose_row_fetcher(workspace, placed, tile) : std::nullopt;
    for (const Definition& definition : placed.definitions) {
      if (fetcher && fetcher->original == &definition) {
        write_nest(workspace, fetcher->normalised, tile, fetcher->blocking);
      } else {
        write_definition(workspace, definition, tile);
      }
    }
  });
}

}  // namespace quorem::codegen
