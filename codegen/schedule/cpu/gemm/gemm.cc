#include "codegen/schedule/cpu/gemm/gemm.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/layout/panels.h"
#include "codegen/passes/layout/widening_dots.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/common/transfer.h"
#include "codegen/schedule/cpu/gemm/dots.h"
#include "codegen/schedule/cpu/gemm/layout.h"
#include "codegen/schedule/cpu/gemm/packing.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// With more outputs than this there are enough tasks without splitting the reduction (split-K).
constexpr double kFewOutputs = 128 * 128;
/// A loop over at most this many terms is fully unrolled, and twice as many if the weights are
/// prepacked, which says that the kernel will run often.
constexpr int64_t kShortLoop = 4;
/// The microkernel's loop is unrolled if it has this many terms, and the GEMM has so many tasks'
/// work that the longer compilation pays.
constexpr int64_t kLongLoop = 64;
constexpr double kTasksToUnroll = 256;
/// With fewer rows than this, reading the panel takes as long as multiplying by it, so it is read
/// in runs that the prefetcher can follow.
constexpr double kRowsToHideReading = 64;
/// In a split reduction over a streamed panel, each task takes this many terms for each row, so
/// that partial results are a small part of the traffic.
constexpr double kStreamedTermsPerRow = 64;
/// A tile reuses its packed rows for at most this many bands of columns (see `band_`), and may use
/// as much memory as that many bands do.
constexpr double kBandsInTile = 8;
/// A band of prepacked panels takes this part of the cache, and so many blocks of rows share the
/// prefetching of the next.
constexpr double kPrepackedBands = 4;
constexpr int64_t kPrefetchingBlocks = 4;

struct Area {
  double height = 1;
  double width = 1;
};

/// The tile, between `least` and `most`, with which `threads` finish `copies` of `whole` soonest.
/// Small tiles balance the load, but each packs or reads its factors again.
Area choose_tile(const ContractionLayout& layout, Area whole, double copies, Area least, Area most,
                 int threads) {
  const auto sizes = [](double size, double step, double limit) {
    std::vector<double> found;
    for (double parts = std::ceil(size / std::max(limit, step));
         found.empty() || found.back() > step; parts = std::ceil(1.2 * parts)) {
      found.push_back(std::ceil(size / parts / step) * step);
    }
    return found;
  };
  // Threads never run at quite the same speed, so one waits for a part of the other's last tile.
  const double waiting = threads > 1 ? 0.3 : 0;
  Area best;
  double soonest = std::numeric_limits<double>::infinity();
  for (const double height : sizes(whole.height, least.height, most.height)) {
    for (const double width : sizes(whole.width, least.width, most.width)) {
      const double tiles =
          copies * std::ceil(whole.height / height) * std::ceil(whole.width / width);
      const double each = height * (width + layout.row_cost) + width * layout.panel_cost;
      const double time = (std::ceil(tiles / threads) + waiting) * each;
      if (time < soonest) {
        soonest = time;
        best = {height, width};
      }
    }
  }
  return best;
}

class ContractionStrategy final : public Strategy {
 public:
  ContractionStrategy(const Definition& definition, ContractionLayout layout,
                      const IterationDomain& domain, const Target& target)
      : layout_(std::move(layout)),
        terms_(reduction_of(definition)->indices),
        outputs_(iterations(definition.loops)),
        width_(domain[layout_.columns].size) {
    const bool has_room = layout_.vectors * (layout_.unroll + 1) + 1 < target.vector_registers;
    if (has_room && work(definition) >= kTasksToUnroll * static_cast<double>(target.task_work)) {
      turn_ = target.terms_in_turn;
    }
    for (const Index& loop : definition.loops) {
      if (loop != layout_.columns && std::ranges::count(layout_.rows, loop) == 0 &&
          std::ranges::count(layout_.outer_columns, loop) == 0) {
        tiles_.push_back({loop, 1});
      }
    }
    if (layout_.prepacked > 0) {
      tile_for_prepacked(domain, target);
    } else if (layout_.streams_panel) {
      tile_for_stream(domain, target);
    } else {
      tile_for_cache(domain, target);
    }
  }

  const char* name() const override { return "contraction"; }
  Tiling output_tiles() const override { return tiles_; }
  Tiling term_tiles() const override {
    const bool splits = outputs_ <= kFewOutputs && layout_.prepacked == 0;
    return grow(unit_tiles(terms_), {}, splits ? depth_ : iterations(terms_));
  }

  void write(Workspace& workspace, const Definition& definition,
             const IterationDomain& domain) const override {
    const Target& target = workspace.target();
    std::vector<Index> loops;
    for (const Tile& tile : tiles_) loops.push_back(tile.loop);
    const auto in_chunks = [&](const Definition& whole, const IterationDomain& tile, double depth,
                               bool stages_epilogue, const PartWriter& write_part) {
      const Tiling chunks = grow(unit_tiles(terms_), tile, depth);
      const double count = tile_count(chunks, tile);
      if (count <= 1 && !stages_epilogue) return write_part(whole, tile);
      const DType total = dtype_of_totals(whole, count, target);
      const bool fits = total == whole.value->dtype && total == reduction_of(whole)->dtype;
      if (fits && !layout_.stages_epilogue && !layout_.streams_panel && !reads_itself(whole)) {
        return write_in_place(workspace, whole, tile, chunks, write_part);
      }
      write_in_chunks(workspace, whole, tile, loops, chunks, total, write_part);
    };
    const PartWriter write_part = [&](const Definition& part, const IterationDomain& chunk) {
      write_chunk(workspace, part, chunk);
    };
    workspace.for_tiles(tiles_, domain, [&](const IterationDomain& tile) {
      if (!layout_.streams_panel) {
        return in_chunks(definition, tile, depth_, layout_.stages_epilogue, write_part);
      }
      // So many short chunks would need float64 totals. A two-level sum rarely touches those.
      const auto few = static_cast<double>(2 * target.streams);
      const double many = few * static_cast<double>(target.terms_in_a_row);
      const bool is_deep = tile.volume(terms_) > 2 * many;
      in_chunks(definition, tile, is_deep ? many : tile.volume(terms_), false,
                [&](const Definition& part, const IterationDomain& chunk) {
                  in_chunks(part, chunk, few, layout_.stages_epilogue && !is_deep, write_part);
                });
    });
  }

 private:
  int block_width() const { return layout_.vectors * layout_.lanes; }

  /// The threads to tile for. If the reduction may be split it is one, so that the order of the sum
  /// does not depend on the number of threads.
  int threads_for(double chunks, const IterationDomain& domain, const Target& target) const {
    const bool alone = !domain.partial_loops().empty() || (outputs_ <= kFewOutputs && chunks >= 4);
    return alone ? 1 : target.threads;
  }

  /// Tiles for a streamed panel: all the rows, and about a page of columns from each term.
  void tile_for_stream(const IterationDomain& domain, const Target& target) {
    const double height = domain.volume(layout_.rows);
    depth_ = std::min(kStreamedTermsPerRow * height, static_cast<double>(target.contraction_depth));
    const double chunks = tile_count(grow(unit_tiles(terms_), domain, depth_), domain);
    const int64_t run = target.run_bytes / (target.vector_bytes / layout_.lanes);
    const int threads = threads_for(chunks, domain, target);
    int64_t parts = divide_up(width_, 2 * run);
    if (round_up(parts, threads) <= divide_up(2 * width_, run)) parts = round_up(parts, threads);
    band_ = round_up(divide_up(width_, parts), block_width());
    for (const Index& loop : layout_.rows) tiles_.push_back({loop, domain[loop].size});
    tiles_.push_back({layout_.columns, band_});
  }

  void tile_for_cache(const IterationDomain& domain, const Target& target) {
    const int bytes = target.vector_bytes / layout_.lanes;
    const double cached = static_cast<double>(target.level2_bytes) * target.cached_share / bytes;
    const Area whole{domain.volume(layout_.rows), static_cast<double>(width_)};
    double narrowest = block_width();
    if (layout_.panel_is_strided && layout_.packs_panel && whole.height < kRowsToHideReading) {
      narrowest = std::clamp(whole.width, narrowest, static_cast<double>(target.run_bytes) / bytes);
    }
    depth_ = std::min(static_cast<double>(target.contraction_depth), cached / narrowest);
    const double chunks = tile_count(grow(unit_tiles(terms_), domain, depth_), domain);
    const double depth = std::max(domain.volume(terms_) / std::max(chunks, 1.0), 1.0);
    const double packed_depth = depth * packed_share(layout_.panel_overlaps, domain);
    const double share = layout_.packs_rows ? packed_share(layout_.row_overlaps, domain) : 0;
    // Leave room in the cache for the packed rows, if they could fit.
    const double packed_rows = whole.height * depth * share;
    const double for_panels = cached - (packed_rows <= cached ? packed_rows / 2 : 0);
    const auto panels = static_cast<int64_t>(for_panels / packed_depth / block_width());
    band_ = block_width() * std::max<int64_t>(panels, 1);

    // Packed rows serve several bands, and then need not stay in the cache.
    const auto band = static_cast<double>(band_);
    Area most{.height = whole.height, .width = layout_.packs_rows ? kBandsInTile * band : band};
    most.width = std::min(most.width, whole.width);
    const double totals = layout_.stages_epilogue || chunks > 1 ? most.width : 0;
    const double room = most.width > band || chunks > 1 ? kBandsInTile * cached : cached;
    most.height = std::min(most.height, room / std::max(depth * share + totals, 1.0));
    const Area least{static_cast<double>(layout_.unroll), static_cast<double>(block_width())};
    const Area tile = choose_tile(layout_, whole, tile_count(tiles_, domain), least, most,
                                  threads_for(chunks, domain, target));
    Tiling rows = unit_tiles(layout_.rows);
    rows.back().size = layout_.unroll;
    for (const Tile& part : grow(rows, domain, tile.height)) tiles_.push_back(part);
    const int64_t width = std::llround(tile.width);
    band_ = round_up(divide_up(width, divide_up(width, band_)), block_width());
    tiles_.push_back({layout_.columns, round_up(width, band_)});
  }

  /// Tiles for prepacked panels. Nothing is lost by small ones, unless each must pack its rows.
  void tile_for_prepacked(const IterationDomain& domain, const Target& target) {
    const int bytes = target.vector_bytes / layout_.lanes;
    const double cached = static_cast<double>(target.level2_bytes) * target.cached_share / bytes;
    depth_ = static_cast<double>(target.contraction_depth);
    const double chunks = tile_count(grow(unit_tiles(terms_), domain, depth_), domain);
    const double depth = domain.volume(terms_) / chunks;
    const auto panels = static_cast<int64_t>(cached / kPrepackedBands / depth / block_width());
    band_ = block_width() * (chunks > 1 ? 1 : std::max<int64_t>(panels, 1));

    const Area whole{domain.volume(layout_.rows),
                     domain.volume(layout_.outer_columns) * static_cast<double>(width_)};
    const double share = layout_.packs_rows ? packed_share(layout_.row_overlaps, domain) : 1;
    Area most{std::max(cached / (depth * share), kRowsToHideReading), static_cast<double>(band_)};
    if (layout_.packs_rows) {
      // A symbolic count of rows may turn out to be one tile, so the columns must feed the threads.
      const auto is_fixed = [](const Index& loop) { return extent(loop).is_constant(); };
      most.width = whole.width / (std::ranges::all_of(layout_.rows, is_fixed) ? 1 : target.threads);
    }
    if (layout_.stages_epilogue) {
      // The sums wait in scratch for their epilogue, and must still be in the cache by then.
      const double rows = cached / kPrepackedBands / std::min(most.width, whole.width);
      most.height = std::min(most.height, std::max(rows, kRowsToHideReading));
    }
    Area least{static_cast<double>(layout_.unroll), static_cast<double>(block_width())};
    // Strided rows are tiled along their contiguous loop alone, since the others read the same
    // lines.
    if (layout_.rows_are_strided)
      least.height *= whole.height / domain.volume({&layout_.rows.back(), 1});
    const Area tile = choose_tile(layout_, whole, tile_count(tiles_, domain), least, most,
                                  domain.partial_loops().empty() ? target.threads : 1);
    Tiling rows = unit_tiles(layout_.rows);
    rows.back().size = layout_.unroll;
    if (layout_.rows_are_strided) std::rotate(rows.begin(), rows.end() - 1, rows.end());
    for (const Tile& part : grow(rows, domain, tile.height)) tiles_.push_back(part);
    const double outer = std::floor(tile.width / static_cast<double>(width_));
    for (const Tile& part : grow(unit_tiles(layout_.outer_columns), domain, outer)) {
      tiles_.push_back(part);
    }
    const int64_t width = std::min<int64_t>(std::llround(tile.width), width_);
    band_ = round_up(divide_up(width, divide_up(width, band_)), block_width());
    tiles_.push_back({layout_.columns, round_up(width, band_)});
  }

  void write_chunk(Workspace& workspace, Definition definition,
                   const IterationDomain& domain) const {
    if (layout_.rows_are_strided) {
      Packing packing{.order = layout_.rows,
                      .panel_width = layout_.unroll,
                      .streams = workspace.target().streams};
      packing.order.insert(packing.order.end() - 1, terms_.begin(), terms_.end());
      if (layout_.rows.size() > 1) packing.streams = 0;
      definition = pack_factor(workspace, definition, 1 - layout_.panel, packing, domain);
    } else if (layout_.packs_rows) {
      Packing packing{.order = layout_.rows, .overlaps = layout_.row_overlaps};
      // A convolution's input keeps its channels first or last. Other rows are packed with their
      // terms contiguous.
      const bool has_planes =
          std::ranges::count(packing.overlaps, terms_.back(), &Overlap::term) != 0;
      packing.order.insert(has_planes ? packing.order.begin() : packing.order.end(), terms_.begin(),
                           terms_.end());
      definition = pack_factor(workspace, definition, 1 - layout_.panel, packing, domain);
    }
    Packing packing{.order = terms_, .overlaps = layout_.panel_overlaps, .lanes = layout_.lanes};
    packing.order.push_back(layout_.columns);
    if (packing.overlaps.empty()) packing.panel_width = block_width();
    if (layout_.panel_is_strided) packing.streams = workspace.target().streams;
    Tiling band = unit_tiles(layout_.outer_columns);
    band.push_back({layout_.columns, band_});
    workspace.for_tiles(band, domain, [&](const IterationDomain& part) {
      if (!layout_.packs_panel) return write_blocks(workspace, definition, part);
      write_blocks(workspace, pack_factor(workspace, definition, layout_.panel, packing, part),
                   part);
    });
  }

  /// The microkernel's reduction loops; a short last one is unrolled. A convolution's tap that
  /// slides along the rows is moved outwards: the C compiler would keep the values that its terms
  /// share, and spill registers.
  std::vector<Axis> block_terms(Expression sum, const IterationDomain& domain) const {
    std::vector<Axis> axes;
    axes.reserve(sum->indices.size());
    for (const Index& loop : sum->indices) axes.push_back({loop});
    const auto slides = [&](const Overlap& overlap) {
      return overlap.term == axes.back().loop && overlap.output == layout_.rows.back();
    };
    if (axes.size() > 1 && std::ranges::any_of(layout_.row_overlaps, slides)) {
      std::swap(axes.back(), axes.end()[-2]);
    }
    const int64_t last = domain[axes.back().loop].size;
    if (last <= (layout_.prepacked > 0 ? 2 * kShortLoop : kShortLoop))
      axes.back().unroll = static_cast<int>(last);
    // The remainder is unrolled too, so it is kept to one term.
    if (last >= kLongLoop) axes.back().unroll = last % turn_ == 0 ? turn_ : 2;
    return axes;
  }

  void plan_prefetches(Workspace& workspace, Expression sum, const IterationDomain& domain,
                       Blocking& blocking) const {
    const std::optional<Product> product = any_product_of(sum);
    if (!product) return;
    const Expression panel = product->factors[layout_.panel];
    const Expression rows = product->factors[1 - layout_.panel];
    if (panel->kind == ExpressionNode::Kind::Load) blocking.panel = panel->number;
    // Rows need prefetching only with few columns, when they are consumed as fast as they arrive.
    if (!is_plain(rows) || !is_uncached(workspace, rows->number) ||
        workspace.is_fetched(rows->number) || width_ > int64_t{2} * block_width()) {
      return;
    }
    const Index& address = rows->indices[0];
    const Index& term = sum->indices.back();
    const int64_t along = stride_of(address, term).step;
    const int64_t across = stride_of(address, layout_.rows.back()).step;
    if (along == 1 && across == domain[term].size) {
      // The next block of rows is contiguous, and each term prefetches its share of it.
      blocking.prefetches.push_back(
          {rows->number, address + term * (layout_.unroll - 1) + layout_.unroll * across});
    } else if (across == 1) {
      blocking.prefetches.push_back(
          {rows->number, address + along * (workspace.target().prefetch_bytes / kLineBytes)});
    }
  }

  /// Prepacked weights come from memory. While the blocks of rows pass through one band, each
  /// prefetches its share of the next.
  void prefetch_next_band(Workspace& workspace, Expression sum, const IterationDomain& domain,
                          Blocking& blocking) const {
    const std::optional<Product> product = any_product_of(sum);
    if (!product || !is_uncached(workspace, product->factors[layout_.panel]->number)) return;
    const Expression panel = product->factors[layout_.panel];
    const auto address_at = [&](const Index& column, bool is_first_term) {
      symbolic::Substitution values = {{layout_.columns, column}};
      if (is_first_term) {
        for (const Index& term : sum->indices) values.emplace_back(term, domain[term].begin);
      }
      return simplify(substitute(panel->indices[0], values));
    };
    const Index start = address_at(domain[layout_.columns].begin, true);
    const Index own =
        address_at(floor_divide(layout_.columns, block_width()) * block_width(), false);
    const auto size = static_cast<int64_t>(domain.volume(sum->indices)) * band_;
    const bool is_alone = band_ == tiles_.back().size;
    const Index next = start + (is_alone ? size : layout_.prepacked * band_ / block_width());

    Index block;
    int64_t blocks = 1;
    for (const auto& [loop, tile_size] : tiles_) {
      if (std::ranges::count(layout_.rows, loop) == 0) continue;
      const int step = loop == layout_.rows.back() ? layout_.unroll : 1;
      const int64_t count = divide_up(domain[loop].size, step);
      block = block * count + floor_divide(loop - domain[loop].begin, step);
      blocks *= count;
    }
    // Only the first few blocks prefetch, since a tile may have fewer rows than it has room for.
    const int64_t sharers =
        std::bit_floor(static_cast<uint64_t>(std::min(blocks, kPrefetchingBlocks)));
    const Index progress = minimum(block, sharers - 1) * size + own - start;
    const int64_t line = kLineBytes / itemsize(panel->dtype);
    const int64_t each_turn = int64_t{blocking.reduction.back().unroll} * block_width() / sharers;
    for (int64_t offset = 0; offset < each_turn; offset += line) {
      blocking.prefetches.push_back(
          {panel->number, next + simplify(floor_divide(progress, sharers)) + offset});
    }
    workspace.set_fetched(panel->number);
  }

  void write_blocks(Workspace& workspace, Definition definition,
                    const IterationDomain& domain) const {
    // Packing may have left the reduction's loops contiguous in both factors.
    std::vector<Index> fixed = domain.partial_loops();
    fixed.insert(fixed.end(), definition.loops.begin(), definition.loops.end());
    definition = normalise_loops(workspace.pipeline(), std::move(definition), fixed);
    Blocking blocking{.peel = true};
    for (const Tile& tile : tiles_) blocking.loops.push_back({tile.loop});
    blocking.loops.back() = {layout_.columns, layout_.lanes, layout_.vectors};
    std::ranges::find(blocking.loops, layout_.rows.back(), &Axis::loop)->unroll = layout_.unroll;
    if (layout_.streams_panel) {
      // Columns go outside, so all the rows use one block of the panel while the next arrives.
      const auto rows = blocking.loops.end() - 1 - std::ssize(layout_.rows);
      std::rotate(rows, blocking.loops.end() - 1, blocking.loops.end());
    }
    if (const Expression sum = reduction_of(definition)) {
      blocking.reduction = block_terms(sum, domain);
      if (layout_.prepacked > 0) {
        prefetch_next_band(workspace, sum, domain, blocking);
      } else {
        plan_prefetches(workspace, sum, domain, blocking);
      }
    }
    write_loop_nest(workspace, definition, domain, blocking);
  }

  ContractionLayout layout_;
  std::vector<Index> terms_;
  double outputs_;
  /// The extent of the columns' loop (N).
  int64_t width_;
  /// The unroll factor of a long innermost loop.
  int turn_ = 1;
  /// The cache tile: batch loops, rows (MC), and last the columns.
  Tiling tiles_;
  /// Terms in one chunk (KC).
  double depth_ = 1;
  /// A *band* (NC): the columns whose panels stay in L2 while each block of rows runs through them.
  int64_t band_ = 1;
};

/// Small matrices do better with vectors across the batch, unless one side is long and deep.
bool has_reuse(const Factors& factors, double depth, const IterationDomain& domain) {
  const double left = domain.volume(factors.left_loops);
  const double right = domain.volume(factors.right_loops);
  return std::min(left, right) >= (std::min(std::max(left, right), depth) >= 64 ? 2 : 5);
}

}  // namespace

std::unique_ptr<Strategy> contraction_strategy(const Definition& definition,
                                               const IterationDomain& domain,
                                               const Target& target) {
  const bool is_prepacked = find_prepacked(definition, target).has_value();
  const std::optional<Product> product = any_product_of(reduction_of(definition));
  const std::optional<Factors> factors = product ? factors_of(definition, *product) : std::nullopt;
  if (!factors) return nullptr;
  if (!is_prepacked &&
      (work(definition) * 32 < static_cast<double>(target.task_work) ||
       !has_reuse(*factors, domain.volume(reduction_of(definition)->indices), domain))) {
    return nullptr;
  }
  std::optional<ContractionLayout> layout = choose_layout(definition, *factors, domain, target);
  std::optional<DotLayout> dots = lay_out_dots(definition, *factors, domain, target);
  if (!is_prepacked && layout && dots && dots->cost < layout->cost) {
    return dot_strategy(definition, *std::move(dots), domain, target);
  }
  if (!layout) return nullptr;
  return std::make_unique<ContractionStrategy>(definition, *std::move(layout), domain, target);
}

}  // namespace quorem::codegen
