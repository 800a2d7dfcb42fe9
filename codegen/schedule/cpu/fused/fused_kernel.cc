#include "codegen/schedule/cpu/fused/fused_kernel.h"

#include <algorithm>
#include <span>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/ir/stage/selectors.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/cpu/fused/tile.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

namespace {

/// A fused GEMM rereads its untiled factor, unpacked, for each tile. That is cheap only while one
/// of its dimensions is at most this, as the head size of attention's keys and values is.
constexpr double kWidestReread = 256;
/// An intermediate with this many elements is worth avoiding even at some cost in speed.
constexpr double kMostElements = 1 << 26;
/// Rereading a wider factor costs up to a third of the speed. That is accepted if such an
/// intermediate is this many times each factor and the result, to keep attention's memory linear.
constexpr double kMostGrowth = 8;
/// The terms in a chunk, and the fewest rows in a streamed tile. Whole vectors and the usual
/// register blocks divide both.
constexpr int64_t kChunk = 96;
constexpr int64_t kStreamedRows = 48;
/// Rows of fewer chunks are kept whole, since streaming them costs running totals.
constexpr int64_t kFewestChunks = 8;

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
    // The formulas of a selector may lie in pairs, as the parts of complex numbers do.
    const int64_t spacing = selectors_of(definition.value).empty() ? 1 : 2;
    const auto count = [&](int array, const Index& address) {
      if (is_scratch(stage, array)) return;
      const double touched = iterations(variables(address));
      traffic += touched;
      longest_row = std::max(longest_row, touched / iterations(stage.shared));
      for (size_t axis = 0; axis < stage.shared.size(); ++axis) {
        const Stride stride = stride_of(address, stage.shared[axis]);
        if (stride.regular && stride.step != 0 && std::abs(stride.step) <= spacing) {
          contiguous[axis] += touched;
        }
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

int64_t rows_in(const Tiling& tiling) {
  int64_t rows = 1;
  for (const Tile& tile : tiling) rows *= std::min(tile.size, IterationDomain()[tile.loop].size);
  return rows;
}

/// The length of the rows to stream: those whose maximum is taken, or else the longest.
Index streamed_length(const Pipeline& pipeline, const Stage& stage) {
  Index longest = 0;
  for (const Definition& definition : producers(stage)) {
    const Expression reduction = reduction_of(definition);
    if (reduction != nullptr && reduction->operation == Operation::Maximum) {
      return symbolic::element_count(extents_of(reduction->indices));
    }
    const Index length = symbolic::element_count(pipeline.arrays[definition.array].shape);
    if (largest(length) > largest(longest) && writes_scratch(stage, definition)) longest = length;
  }
  return longest;
}

/// Streams the rows of a tile of fused GEMMs, if it can. Short rows are streamed only for the sake
/// of an online softmax, which takes fewer passes and instructions than its definitions do.
void consider_stream(Pipeline& pipeline, const Stage& stage, const Target& target,
                     FusedLayout& layout) {
  if (!reused_loop(stage) || rows_in(layout.tiling) < lanes_for(stage.definitions.back(), target)) {
    return;
  }
  const Index length = streamed_length(pipeline, stage);
  const int64_t chunks = divide_up(largest(length), kChunk);
  layout.chunk = chunks <= 2 ? std::max<int64_t>(largest(length), 1) : kChunk;
  layout.stream = stream_of(pipeline, stage, length, chunks > target.contraction_depth);
  if (layout.stream && !layout.stream->softmax && chunks < kFewestChunks) layout.stream.reset();
}

void measure_scratch(const Pipeline& pipeline, const Stage& stage, FusedLayout& layout) {
  const auto note = [&](std::span<const Definition> definitions) {
    for (const Definition& definition : definitions) {
      const bool is_given =
          std::ranges::count(stage.definitions, definition.array, &Definition::array) != 0;
      if (is_given && !writes_scratch(stage, definition)) continue;
      const Array& array = pipeline.arrays[definition.array];
      const bool is_chunked = layout.stream && layout.stream->chunked.contains(definition.array);
      const double elements =
          is_chunked ? static_cast<double>(layout.chunk) : largest_count(array.shape);
      if (layout.elements.emplace(definition.array, elements).second) {
        layout.row_bytes += elements * itemsize(array.dtype);
      }
    }
  };
  if (layout.stream) {
    note(layout.stream->before);
    note(layout.stream->scoring);
    note(layout.stream->summing);
    note(layout.stream->after);
  } else {
    note(stage.definitions);
  }
}

bool occupies_threads(const Stage& stage, const Tiling& tiling, const Target& target) {
  const double useful_tasks = work(stage) / 4 / static_cast<double>(target.task_work);
  return tile_count(tiling, {}) >= std::min(2.0 * target.threads, useful_tasks);
}

FusedLayout lay_out_rows(Pipeline& pipeline, const Stage& stage, const Target& target) {
  FusedLayout layout{.tiling = unit_tiles(stage.shared)};
  const std::optional<Index> loop = tiled_loop(stage, target);
  if (!loop) {
    measure_scratch(pipeline, stage, layout);
    return layout;
  }
  const int lanes = lanes_for(stage.definitions.back(), target);
  int64_t& size = std::ranges::find(layout.tiling, *loop, &Tile::loop)->size;
  const int64_t block = int64_t{lanes} * target.block_vectors;
  size = block;
  consider_stream(pipeline, stage, target, layout);
  if (layout.stream) size = round_up(std::min(kStreamedRows, largest(extent(*loop))), block);
  const auto shrink = [&] { size = size > block ? size - block : size / 2; };
  // Smaller tiles occupy more threads but reread more, which pays only for short results.
  const bool has_short_results =
      iterations(stage.definitions.back().loops) <= kWidestReread * iterations(stage.shared);
  while (has_short_results && size > lanes && !occupies_threads(stage, layout.tiling, target)) {
    shrink();
  }
  measure_scratch(pipeline, stage, layout);
  const double fitting = static_cast<double>(target.scratch_bytes) / layout.row_bytes;
  while (size > lanes && static_cast<double>(size) > fitting) shrink();
  return layout;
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
  const auto [width, length] = std::minmax({depth, iterations(other)});
  const double saved = iterations(definition.loops) * depth / width;
  const bool saves_memory =
      std::min(length, iterations(cut)) >= kMostGrowth * width &&
      saved >= std::max(kMostElements, kMostGrowth * iterations(stage.definitions.back().loops));
  return size > 1 && 2 * largest(extent(cut.back())) > size / 2 &&
         (width <= kWidestReread || saves_memory);
}

}  // namespace

double work(const Stage& stage) {
  double total = 0;
  for (const Definition& definition : stage.definitions) total += work(definition);
  return total;
}

bool fits_one_kernel(Pipeline& pipeline, const Stage& stage, const Target& target) {
  const FusedLayout layout = lay_out_rows(pipeline, stage, target);
  const Tiling& tiling = layout.tiling;
  const double bytes = layout.row_bytes * static_cast<double>(rows_in(tiling));
  return bytes <= static_cast<double>(target.scratch_bytes) &&
         occupies_threads(stage, tiling, target) &&
         std::ranges::all_of(stage.definitions, [&](const Definition& definition) {
           return keeps_reuse(stage, definition, tiling);
         });
}

void write_fused_kernel(Workspace& workspace, Stage stage) {
  Pipeline& pipeline = workspace.pipeline();
  const Target& target = workspace.target();
  stage = merge_shared_loops(pipeline, std::move(stage));
  const FusedLayout layout = lay_out_rows(pipeline, stage, target);
  const double row_work = work(stage) / std::max(iterations(stage.shared), 1.0);
  const IterationDomain task = workspace.distribute(
      grow(layout.tiling, {}, static_cast<double>(target.task_work) / row_work));
  workspace.for_tiles(layout.tiling, task, [&](const IterationDomain& tile) {
    write_tile(workspace, stage, layout, tile);
  });
}

}  // namespace quorem::codegen
