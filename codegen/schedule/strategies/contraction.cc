#include "codegen/schedule/strategies/contraction.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "codegen/schedule/blocks/nest.h"
#include "codegen/schedule/strategies/packing.h"
#include "codegen/stage/analysis.h"
#include "codegen/stage/loops.h"

namespace quorem::codegen {

namespace {

/// An epilogue longer than this is not written out for each accumulator.
constexpr double kShortEpilogue = 12;
/// With more outputs than this, there are tasks enough without sharing the terms among them.
constexpr double kFewOutputs = 128 * 128;
/// More rows than this run out of general registers for their addresses.
constexpr int kMostRows = 12;
/// A loop over this many terms costs more to run than to write out.
constexpr int64_t kShortLoop = 4;
/// What moving one vector costs, in multiply-adds: straight, through a transposition, by elements.
constexpr double kCopyCost = 3;
constexpr double kTransposeCost = 10;
constexpr double kGatherCost = 40;
/// What it costs to read a vector's worth of a factor once more, from a far cache.
constexpr double kRereadCost = 1.5;
/// With fewer rows than this, reading the panel takes as long as multiplying by it, so it is read
/// in runs that the prefetcher can follow.
constexpr double kFewRows = 64;
constexpr double kRunBytes = 2048;

/// Which factor is the panel, and along which loop.
struct Layout {
  int panel = 0;
  Index columns;
  /// The broadcast factor's own loops. The last is unrolled.
  std::vector<Index> rows;
  int lanes = 1;
  int vectors = 1;
  int unroll = 1;
  bool packs_panel = false;
  bool packs_rows = false;
  /// The panel is stored with its columns together and its terms far apart.
  bool panel_is_strided = false;
  std::vector<Overlap> panel_overlaps;
  std::vector<Overlap> row_overlaps;
  /// Results pass through scratch, to be transposed or to go through a long epilogue.
  bool detours = false;
  /// What each tile pays for one vector of either factor.
  double panel_cost = kRereadCost;
  double row_cost = kRereadCost;
  double cost = 0;
};

bool is_plain(Expression factor) {
  if (factor->kind != Node::Kind::Load || !factor->predicate.is_true()) return false;
  return std::ranges::all_of(factor->indices[0].terms(), [](const symbolic::Term& term) {
    return term.atom.kind() != Index::Kind::Quotient;
  });
}

/// The cost of evaluating one vector of `factor` along `loop`.
double packing_cost(Expression factor, const Index& loop) {
  double total = 0;
  for (const Expression node : nodes_of(factor)) {
    if (node->kind == Node::Kind::Apply) total += 1;
    if (node->kind != Node::Kind::Load) continue;
    const Stride stride = stride_of(node->indices[0], loop);
    if (!stride.regular) {
      total += kGatherCost;
    } else {
      total += std::abs(stride.step) <= 1 ? kCopyCost : kTransposeCost;
    }
  }
  return total;
}

/// Sets the block that covers `height` rows of the columns soonest, and returns that time for one
/// term. A block is held up by its multiply-adds, by its loads, or by their latency.
double size_register_block(Layout& layout, const Domain& domain, const Target& target) {
  const int64_t available = divide_up(domain[layout.columns].size, layout.lanes);
  const int64_t height = domain[layout.rows.back()].size;
  const auto block = [&](int64_t vectors, int64_t rows) {
    if (vectors == 0 || rows == 0) return 0.0;
    const double loads = 1.2 * static_cast<double>(vectors + rows);
    return 0.5 + std::max(loads, static_cast<double>(
                                     std::max<int64_t>(vectors * rows, target.accumulators)));
  };
  const auto covering = [](int64_t size, int64_t step, const auto& time_of) {
    const int64_t whole = size / step;
    return static_cast<double>(whole) * time_of(step) + time_of(size % step);
  };
  const int usual = target.vector_registers / 8;
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= std::min<int64_t>(available, std::max(usual, 3)); ++vectors) {
    const int fitting = std::min(target.vector_registers * 3 / 4 / vectors, kMostRows);
    const int64_t unroll = divide_up(height, divide_up(height, fitting));
    double time = covering(available, vectors, [&](int64_t across) {
      return covering(height, unroll, [&](int64_t down) { return block(across, down); });
    });
    if (vectors != usual) time *= 1.03;
    if (time >= least) continue;
    least = time;
    layout.vectors = vectors;
    layout.unroll = static_cast<int>(unroll);
  }
  return least / static_cast<double>(available * height);
}

Layout lay_out(const Definition& definition, const Factors& factors, int panel,
               const Index& columns, const Domain& domain, const Target& target) {
  Layout layout{.panel = panel,
                .columns = columns,
                .rows = panel == 0 ? factors.right_loops : factors.left_loops,
                .lanes = target.vector_bytes / itemsize(factors.left->dtype)};
  std::ranges::stable_sort(layout.rows, {}, [&](const Index& loop) {
    return std::min<int64_t>(domain[loop].size, 4 * kMostRows);
  });
  const double slowdown = size_register_block(layout, domain, target);

  const Expression panel_factor = panel == 0 ? factors.left : factors.right;
  const Expression row_factor = panel == 0 ? factors.right : factors.left;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  const double depth = domain.volume(terms);
  const double height = domain.volume(layout.rows);
  const double width = domain.volume(panel == 0 ? factors.left_loops : factors.right_loops);
  const int block_width = layout.vectors * layout.lanes;
  const auto term_distance = [&](Expression factor) {
    return std::abs(stride_of(factor->indices[0], terms.back()).step);
  };

  const bool contiguous =
      is_plain(panel_factor) && stride_of(panel_factor->indices[0], columns).step == 1;
  layout.panel_is_strided = contiguous && term_distance(panel_factor) > int64_t{2} * block_width;
  const bool is_far = layout.panel_is_strided && depth * width * itemsize(panel_factor->dtype) >
                                                     static_cast<double>(target.level2_bytes);
  layout.packs_panel =
      !contiguous || is_far || (layout.panel_is_strided && height > 2 * layout.unroll);
  layout.packs_rows = !is_plain(row_factor) ||
                      (term_distance(row_factor) > int64_t{2} * block_width && width > block_width);
  const bool transposes = stride_of(definition.coordinates[0], columns).step != 1;
  const double epilogue = work(definition.value) - work(reduction_of(definition));
  layout.detours = transposes || epilogue > kShortEpilogue;

  layout.row_overlaps = overlaps_of(row_factor, layout.rows, terms);
  layout.panel_overlaps = overlaps_of(panel_factor, {columns}, terms);
  std::erase_if(layout.panel_overlaps, [](const Overlap& overlap) { return overlap.step != 1; });

  const double vectors = width / layout.lanes / occupancy(domain[columns].size, layout.lanes);
  layout.cost = vectors * height * depth * slowdown;
  if (layout.packs_panel) {
    layout.panel_cost =
        packed_share(layout.panel_overlaps, domain) * packing_cost(panel_factor, columns);
    layout.cost += vectors * depth * layout.panel_cost;
  }
  if (layout.packs_rows) {
    layout.row_cost =
        packed_share(layout.row_overlaps, domain) * packing_cost(row_factor, terms.back());
    layout.cost += height * depth / layout.lanes * layout.row_cost;
  }
  if (transposes) layout.cost += vectors * height * kTransposeCost;
  return layout;
}

/// Small matrices do better with vectors across the batch, unless one side is long and deep.
bool has_reuse(const Factors& factors, double depth, const Domain& domain) {
  const double left = domain.volume(factors.left_loops);
  const double right = domain.volume(factors.right_loops);
  return std::min(left, right) >= (std::min(std::max(left, right), depth) >= 64 ? 2 : 5);
}

/// What the row schedule would take, in the units of a layout, if both factors run along the terms.
std::optional<double> cost_as_dots(const Factors& factors, const std::vector<Index>& terms,
                                   const Domain& domain, int lanes) {
  for (const Expression factor : {factors.left, factors.right}) {
    if (!is_plain(factor) || !stride_of(factor->indices[0], terms.back()).is_unit()) {
      return std::nullopt;
    }
  }
  const double vectors = domain.volume(terms) / lanes / occupancy(domain[terms.back()].size, lanes);
  return domain.volume(factors.left_loops) * domain.volume(factors.right_loops) *
         (1.4 * vectors + 2 * kTransposeCost);
}

struct Area {
  double height = 1;
  double width = 1;
};

/// The tile, between `least` and `most`, with which `threads` finish `copies` of `whole` soonest.
/// Small tiles share the work evenly, but each packs or reads its factors again.
Area choose_tile(const Layout& layout, Area whole, double copies, Area least, Area most,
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
  ContractionStrategy(const Definition& definition, Layout layout, const Domain& domain,
                      const Target& target)
      : layout_(std::move(layout)),
        terms_(reduction_of(definition)->indices),
        outputs_(iterations(definition.loops)) {
    const int bytes = target.vector_bytes / layout_.lanes;
    const double cached = static_cast<double>(target.level2_bytes) * 0.5 / bytes;
    const Area whole{domain.volume(layout_.rows),
                     static_cast<double>(domain[layout_.columns].size)};
    double narrowest = block_width();
    if (layout_.panel_is_strided && layout_.packs_panel && whole.height < static_cast<double>(kFewRows)) {
      narrowest = std::clamp(whole.width, narrowest, static_cast<double>(kRunBytes) / bytes);
    }
    depth_ =
        std::min(static_cast<double>(target.contraction_depth), cached / narrowest);
    const double chunks = tile_count(grow(unit_tiles(terms_), domain, depth_), domain);
    const double depth = std::max(domain.volume(terms_) / std::max(chunks, 1.0), 1.0);
    const double packed_depth = depth * packed_share(layout_.panel_overlaps, domain);
    band_ =
        block_width() * std::max<int64_t>(std::llround(cached / packed_depth / block_width()), 1);

    for (const Index& loop : definition.loops) {
      if (loop != layout_.columns && std::ranges::count(layout_.rows, loop) == 0) {
        tiles_.push_back({loop, 1});
      }
    }
    // Packed rows serve several bands, and then need not stay in the cache.
    const auto band = static_cast<double>(band_);
    Area most{.height = whole.height, .width = layout_.packs_rows ? 8 * band : band};
    most.width = std::min(most.width, whole.width);
    const double share = layout_.packs_rows ? packed_share(layout_.row_overlaps, domain) : 0;
    const double totals = layout_.detours || chunks > 1 ? most.width : 0;
    const double room = most.width > band || chunks > 1 ? 8 * cached : cached;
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
    if (layout_.packs_rows) {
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
      for (const Index& loop : sum->indices) blocking.reduction.push_back({loop});
      const int64_t last = domain[sum->indices.back()].size;
      if (last <= kShortLoop) blocking.reduction.back().unroll = static_cast<int>(last);
    }
    write_nest(workspace, definition, domain, blocking);
  }

  Layout layout_;
  std::vector<Index> terms_;
  double outputs_;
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
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors || work(definition) * 32 < static_cast<double>(target.task_work)) return nullptr;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  if (!has_reuse(*factors, domain.volume(terms), domain)) return nullptr;
  std::optional<Layout> best;
  for (const int panel : {1, 0}) {
    for (const Index& columns : panel == 0 ? factors->left_loops : factors->right_loops) {
      if (domain[columns].size == 1) continue;
      Layout layout = lay_out(definition, *factors, panel, columns, domain, target);
      if (!best || layout.cost < best->cost) best = std::move(layout);
    }
  }
  if (!best ||
      cost_as_dots(*factors, terms, domain, best->lanes).value_or(best->cost) < best->cost) {
    return nullptr;
  }
  return std::make_unique<ContractionStrategy>(definition, *std::move(best), domain, target);
}

}  // namespace quorem::codegen
