#include "codegen/schedule/strategies/contraction.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "codegen/schedule/blocks/nest.h"
#include "codegen/schedule/blocks/prefetch.h"
#include "codegen/schedule/strategies/contraction_layout.h"
#include "codegen/schedule/strategies/packing.h"
#include "codegen/stage/analysis.h"
#include "codegen/stage/loops.h"

namespace quorem::codegen {

namespace {

/// With more outputs than this, there are tasks enough without sharing the terms among them.
constexpr double kFewOutputs = 128 * 128;
/// A loop over this many terms costs more to run than to write out.
constexpr int64_t kShortLoop = 4;
/// With fewer rows than this, reading the panel takes as long as multiplying by it, so it is read
/// in runs that the prefetcher can follow.
constexpr double kFewRows = 64;
/// A tile packs its rows once for at most this many bands, and may hold as much as they do.
constexpr double kBandsInTile = 8;

struct Area {
  double height = 1;
  double width = 1;
};

/// The tile, between `least` and `most`, with which `threads` finish `copies` of `whole` soonest.
/// Small tiles share the work evenly, but each packs or reads its factors again.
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
  ContractionStrategy(const Definition& definition, ContractionLayout layout, const Domain& domain,
                      const Target& target)
      : layout_(std::move(layout)),
        terms_(reduction_of(definition)->indices),
        outputs_(iterations(definition.loops)),
        width_(domain[layout_.columns].size) {
    const int bytes = target.vector_bytes / layout_.lanes;
    const double cached = static_cast<double>(target.level2_bytes) * target.cached_share / bytes;
    const Area whole{domain.volume(layout_.rows),
                     static_cast<double>(domain[layout_.columns].size)};
    double narrowest = block_width();
    if (layout_.panel_is_strided && layout_.packs_panel && whole.height < kFewRows) {
      narrowest = std::clamp(whole.width, narrowest, static_cast<double>(target.run_bytes) / bytes);
    }
    depth_ = std::min(static_cast<double>(target.contraction_depth), cached / narrowest);
    const double chunks = tile_count(grow(unit_tiles(terms_), domain, depth_), domain);
    const double depth = std::max(domain.volume(terms_) / std::max(chunks, 1.0), 1.0);
    const double packed_depth = depth * packed_share(layout_.panel_overlaps, domain);
    const double share = layout_.packs_rows ? packed_share(layout_.row_overlaps, domain) : 0;
    // Packed rows that could stay in the cache are left room there.
    const double packed_rows = whole.height * depth * share;
    const double for_panels = cached - (packed_rows <= cached ? packed_rows / 2 : 0);
    const auto panels = static_cast<int64_t>(for_panels / packed_depth / block_width());
    band_ = block_width() * std::max<int64_t>(panels, 1);

    for (const Index& loop : definition.loops) {
      if (loop != layout_.columns && std::ranges::count(layout_.rows, loop) == 0) {
        tiles_.push_back({loop, 1});
      }
    }
    // Packed rows serve several bands, and then need not stay in the cache.
    const auto band = static_cast<double>(band_);
    Area most{.height = whole.height, .width = layout_.packs_rows ? kBandsInTile * band : band};
    most.width = std::min(most.width, whole.width);
    const double totals = layout_.detours || chunks > 1 ? most.width : 0;
    const double room = most.width > band || chunks > 1 ? kBandsInTile * cached : cached;
    most.height = std::min(most.height, room / std::max(depth * share + totals, 1.0));
    // If tasks are to share the terms, the tiles and so the order of the sum ignore the threads.
    const bool alone = !domain.partial_loops().empty() || (outputs_ <= kFewOutputs && chunks >= 4);
    const Area least{static_cast<double>(layout_.unroll), static_cast<double>(block_width())};
    const Area tile = choose_tile(layout_, whole, tile_count(tiles_, domain), least, most,
                                  alone ? 1 : target.threads);
    Tiling rows = unit_tiles(layout_.rows);
    rows.back().size = layout_.unroll;
    for (const Tile& part : grow(rows, domain, tile.height)) tiles_.push_back(part);
    const int64_t width = std::llround(tile.width);
    band_ = round_up(divide_up(width, divide_up(width, band_)), block_width());
    tiles_.push_back({layout_.columns, round_up(width, band_)});
  }

  const char* name() const override { return "contraction"; }
  Tiling output_tiles() const override { return tiles_; }
  Tiling term_tiles() const override {
    return grow(unit_tiles(terms_), {}, outputs_ <= kFewOutputs ? depth_ : iterations(terms_));
  }

  void write(Workspace& workspace, const Definition& definition,
             const Domain& domain) const override {
    const Tiling chunks = grow(unit_tiles(terms_), domain, depth_);
    const double chunk_count = tile_count(chunks, domain);
    DType total = reduction_of(definition)->dtype;
    if (is_floating(total) &&
        chunk_count > static_cast<double>(workspace.target().terms_in_a_row)) {
      total = DType::Float64;
    }
    std::vector<Index> loops;
    for (const Tile& tile : tiles_) loops.push_back(tile.loop);
    const PartWriter write_part = [&](const Definition& part, const Domain& chunk) {
      write_chunk(workspace, part, chunk);
    };
    workspace.for_tiles(tiles_, domain, [&](const Domain& tile) {
      if (chunk_count <= 1 && !layout_.detours) return write_part(definition, tile);
      write_in_chunks(workspace, definition, tile, loops, chunks, total, write_part);
    });
  }

 private:
  int block_width() const { return layout_.vectors * layout_.lanes; }

  /// Packs one factor, and returns the definition that reads it from scratch.
  Definition with_packed(Workspace& workspace, Definition definition, int side, Packing packing,
                         const Domain& domain) const {
    ExpressionPool& pool = workspace.pool();
    const Expression sum = reduction_of(definition);
    for (const Tile& tile : tiles_) {
      if (domain[tile.loop].size == 1 && std::ranges::count(packing.order, tile.loop) == 0) {
        packing.fixed.push_back(tile.loop);
      }
    }
    std::vector<Expression> factors = sum->operands[0]->operands;
    factors[side] = pack(workspace, factors[side], packing, domain);
    const Expression product = pool.apply(Operation::Multiply, sum->dtype, factors);
    definition.value = pool.replace(
        definition.value, sum, pool.reduce(Operation::Add, sum->indices, product, sum->predicate));
    return definition;
  }

  void write_chunk(Workspace& workspace, Definition definition, const Domain& domain) const {
    if (layout_.rows_are_strided) {
      Packing packing{
          .order = terms_, .panel_width = layout_.unroll, .streams = workspace.target().streams};
      packing.order.push_back(layout_.rows[0]);
      definition = with_packed(workspace, definition, 1 - layout_.panel, packing, domain);
    } else if (layout_.packs_rows) {
      Packing packing{.order = layout_.rows, .overlaps = layout_.row_overlaps};
      // Windows are packed as they lie, an image for each channel. Other rows run along the terms.
      packing.order.insert(packing.overlaps.empty() ? packing.order.end() : packing.order.begin(),
                           terms_.begin(), terms_.end());
      definition = with_packed(workspace, definition, 1 - layout_.panel, packing, domain);
    }
    Packing packing{.order = terms_, .overlaps = layout_.panel_overlaps, .lanes = layout_.lanes};
    packing.order.push_back(layout_.columns);
    if (packing.overlaps.empty()) packing.panel_width = block_width();
    if (layout_.panel_is_strided) packing.streams = workspace.target().streams;
    const Tile band{layout_.columns, band_};
    workspace.for_tiles({&band, 1}, domain, [&](const Domain& part) {
      if (!layout_.packs_panel) return write_blocks(workspace, definition, part);
      write_blocks(workspace, with_packed(workspace, definition, layout_.panel, packing, part),
                   part);
    });
  }

  /// A short last loop is written out, unless it slides along the rows: a compiler would keep the
  /// values that its terms share, and run out of registers. The longest loop then takes its place.
  std::vector<Axis> block_terms(Expression sum, const Domain& domain) const {
    std::vector<Axis> axes;
    axes.reserve(sum->indices.size());
    for (const Index& loop : sum->indices) axes.push_back({loop});
    const auto size = [&](const Axis& axis) { return domain[axis.loop].size; };
    if (std::ranges::count(layout_.row_overlaps, axes.back().loop, &Overlap::term) != 0) {
      std::ranges::stable_sort(axes, {}, size);
    }
    if (size(axes.back()) <= kShortLoop) axes.back().unroll = static_cast<int>(size(axes.back()));
    return axes;
  }

  void plan_prefetches(Workspace& workspace, Expression sum, const Domain& domain,
                       Blocking& blocking) const {
    if (!sum->operands[0]->applies(Operation::Multiply)) return;
    const Expression panel = sum->operands[0]->operands[layout_.panel];
    const Expression rows = sum->operands[0]->operands[1 - layout_.panel];
    if (panel->kind == Node::Kind::Load) blocking.panel = panel->number;
    // With few columns, rows are used up as fast as they arrive.
    if (!is_plain(rows) || !is_far(workspace, rows->number) || workspace.is_fetched(rows->number) ||
        width_ > int64_t{2} * block_width()) {
      return;
    }
    const Index& address = rows->indices[0];
    const Index& term = sum->indices.back();
    const int64_t along = stride_of(address, term).step;
    const int64_t across = stride_of(address, layout_.rows.back()).step;
    if (along == 1 && across == domain[term].size) {
      // The next block is one run, of which each term fetches its share.
      blocking.prefetches.push_back(
          {rows->number, address + term * (layout_.unroll - 1) + layout_.unroll * across});
    } else if (across == 1) {
      blocking.prefetches.push_back(
          {rows->number, address + along * (workspace.target().prefetch_bytes / kLineBytes)});
    }
  }

  void write_blocks(Workspace& workspace, Definition definition, const Domain& domain) const {
    // Packing may have left the reduction's loops contiguous in both factors.
    std::vector<Index> fixed = domain.partial_loops();
    fixed.insert(fixed.end(), definition.loops.begin(), definition.loops.end());
    definition = normalise_loops(workspace.pipeline(), std::move(definition), fixed);
    Blocking blocking{.peel = true};
    for (const Tile& tile : tiles_) blocking.loops.push_back({tile.loop});
    blocking.loops.back() = {layout_.columns, layout_.lanes, layout_.vectors};
    (blocking.loops.end() - 2)->unroll = layout_.unroll;
    if (const Expression sum = reduction_of(definition)) {
      blocking.reduction = block_terms(sum, domain);
      plan_prefetches(workspace, sum, domain, blocking);
    }
    write_nest(workspace, definition, domain, blocking);
  }

  ContractionLayout layout_;
  std::vector<Index> terms_;
  double outputs_;
  /// The columns that meet a row before the next is read.
  int64_t width_;
  /// What is computed while its operands are in the cache: batch loops, rows, and last the columns.
  Tiling tiles_;
  /// Terms in one chunk.
  double depth_;
  /// The columns whose panels are in the cache together, and which each block of rows runs through.
  int64_t band_;
};

}  // namespace

std::unique_ptr<Strategy> contraction_strategy(const Definition& definition, const Domain& domain,
                                               const Target& target) {
  std::optional<ContractionLayout> layout = choose_layout(definition, domain, target);
  if (!layout) return nullptr;
  return std::make_unique<ContractionStrategy>(definition, *std::move(layout), domain, target);
}

}  // namespace quorem::codegen
