#include "codegen/schedule/cpu/gemm/dots.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/common/prefetch.h"
#include "codegen/schedule/cpu/gemm/layout.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

namespace {

/// A wider side fills the lanes of the usual GEMM microkernel well enough.
constexpr double kWidestDots = 48;
/// The cost of one result's horizontal sum and store, in multiply-adds.
constexpr double kFoldCost = 7;
/// Both factors are loaded in vectors, and at least one of them from beyond L1.
constexpr double kDotSlowdown = 1.15;
/// A tile has enough rows to pay for packing, and more if that still leaves this many tiles.
constexpr double kLeastDotRows = 48;
constexpr double kMostDotRows = 512;
constexpr double kEnoughDotTiles = 32;

/// The load, if `factor` is at most a cast of one that is contiguous along `term`.
Expression run_along(Expression factor, const Index& term) {
  if (factor->applies(Operation::Cast)) factor = factor->operands[0];
  return is_plain(factor) && stride_of(factor->indices[0], term).is_unit() ? factor : nullptr;
}

/// Chooses the register block with the fewest loads for each multiply-add.
void size_dot_block(DotLayout& layout, const IterationDomain& domain, const Target& target) {
  const int64_t height = domain[layout.rows.back()].size;
  const int64_t width = domain[layout.columns.back()].size;
  const int sums = target.vector_registers * 3 / 4;
  double least = std::numeric_limits<double>::infinity();
  for (int64_t most = 1; most <= std::min<int64_t>(width, sums / 3); ++most) {
    const int64_t columns = divide_up(width, divide_up(width, most));
    const int64_t rows = std::min({sums / columns, target.streams, height});
    const double loads = 1 / static_cast<double>(columns) + 1 / static_cast<double>(rows);
    if (loads > least) continue;
    least = loads;
    layout.block_rows = static_cast<int>(rows);
    layout.block_columns = static_cast<int>(columns);
  }
  // Remainder rows need code of their own, so prefer a smaller block that divides the height.
  for (int rows = layout.block_rows; 3 * rows * layout.block_columns >= 2 * sums; --rows) {
    if (height % rows != 0) continue;
    layout.block_rows = rows;
    break;
  }
}

class DotStrategy final : public Strategy {
 public:
  DotStrategy(const Definition& definition, DotLayout layout, const IterationDomain& domain,
              const Target& target)
      : layout_(std::move(layout)), terms_(unit_tiles(reduction_of(definition)->indices)) {
    terms_.back().size = layout_.lanes;
    const double cached = static_cast<double>(target.level2_bytes) * target.cached_share /
                          target.vector_bytes / domain.volume(layout_.columns);
    depth_ = layout_.lanes * std::min(static_cast<double>(target.contraction_depth), cached);

    for (const Index& loop : definition.loops) {
      if (std::ranges::count(layout_.rows, loop) + std::ranges::count(layout_.columns, loop) == 0) {
        tiles_.push_back({loop, 1});
      }
    }
    Tiling rows = unit_tiles(layout_.rows);
    rows.back().size = layout_.block_rows;
    const double height =
        std::clamp(domain.volume(layout_.rows) / kEnoughDotTiles, kLeastDotRows, kMostDotRows);
    for (const Tile& part : grow(rows, domain, height)) tiles_.push_back(part);
    for (const Index& loop : layout_.columns) tiles_.push_back({loop, domain[loop].size});
  }

  const char* name() const override { return "dots"; }
  Tiling output_tiles() const override { return tiles_; }
  Tiling term_tiles() const override { return terms_; }

  void write(Workspace& workspace, const Definition& definition,
             const IterationDomain& domain) const override {
    const Tiling chunks = grow(terms_, domain, depth_);
    const double count = tile_count(chunks, domain);
    const DType total = dtype_of_totals(definition, count, workspace.target());
    const PartWriter write_part = [&](const Definition& part, const IterationDomain& chunk) {
      write_dots(workspace, layout_.packs ? with_packed(workspace, part, chunk) : part, chunk);
    };
    // Results come as scalars, so a long epilogue runs afterwards, vectorised, from scratch.
    const bool stages_epilogue = has_long_epilogue(definition);
    workspace.for_tiles(tiles_, domain, [&](const IterationDomain& tile) {
      if (count <= 1 && !stages_epilogue) return write_part(definition, tile);
      write_in_chunks(workspace, definition, tile, definition.loops, chunks, total, write_part);
    });
  }

 private:
  Definition with_packed(Workspace& workspace, const Definition& definition,
                         const IterationDomain& domain) const {
    Packing packing{.order = layout_.columns, .lanes = layout_.lanes};
    for (const Tile& tile : terms_) packing.order.push_back(tile.loop);
    return pack_factor(workspace, definition, layout_.narrow, std::move(packing), domain);
  }

  /// Each register block prefetches its share of the next block of rows, so memory never idles.
  void fetch_next_rows(Workspace& workspace, Expression sum, const IterationDomain& domain,
                       Blocking& blocking) const {
    const std::optional<Product> product = product_of(sum);
    if (!product) return;
    const Expression rows = run_along(product->factors[1 - layout_.narrow], terms_.back().loop);
    if (rows == nullptr || !is_uncached(workspace, rows->number)) return;
    const Index& columns = layout_.columns.back();
    const int64_t share =
        divide_up(layout_.block_rows, divide_up(domain[columns].size, layout_.block_columns));
    const Index first = floor_divide(columns, layout_.block_columns) * share + layout_.block_rows;
    const int64_t across = stride_of(rows->indices[0], layout_.rows.back()).step;
    for (int row = 0; row < share; ++row) {
      blocking.prefetches.push_back({rows->number, rows->indices[0] + (first + row) * across});
    }
    workspace.set_fetched(rows->number);
  }

  void write_dots(Workspace& workspace, const Definition& definition,
                  const IterationDomain& domain) const {
    Blocking blocking{.peel = true};
    for (const Tile& tile : tiles_) {
      Axis& axis = blocking.loops.emplace_back(tile.loop);
      if (axis.loop == layout_.rows.back()) axis.unroll = layout_.block_rows;
    }
    blocking.loops.back().unroll = layout_.block_columns;
    for (const Tile& tile : terms_) blocking.reduction.push_back({tile.loop});
    blocking.reduction.back().lanes = layout_.lanes;
    fetch_next_rows(workspace, reduction_of(definition), domain, blocking);
    write_loop_nest(workspace, definition, domain, blocking);
  }

  DotLayout layout_;
  /// One vector of terms.
  Tiling terms_;
  /// Batch loops, rows, and last the columns, which are whole.
  Tiling tiles_;
  /// Terms in one chunk, whose part of the smaller factor stays in the cache.
  double depth_;
};

}  // namespace

std::optional<DotLayout> lay_out_dots(const Definition& definition, const Factors& factors,
                                      const IterationDomain& domain, const Target& target) {
  const bool is_left = domain.volume(factors.left_loops) < domain.volume(factors.right_loops);
  DotLayout layout{.narrow = is_left ? 0 : 1,
                   .rows = is_left ? factors.right_loops : factors.left_loops,
                   .columns = is_left ? factors.left_loops : factors.right_loops,
                   .lanes = target.vector_bytes / itemsize(factors.left->dtype)};
  const Expression narrow = is_left ? factors.left : factors.right;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  const double width = domain.volume(layout.columns);
  if (width > kWidestDots ||
      run_along(is_left ? factors.right : factors.left, terms.back()) == nullptr) {
    return std::nullopt;
  }
  for (std::vector<Index>* loops : {&layout.rows, &layout.columns}) {
    std::ranges::stable_sort(*loops, {}, [&](const Index& loop) { return domain[loop].size; });
  }
  size_dot_block(layout, domain, target);
  layout.packs = run_along(narrow, terms.back()) == nullptr;

  const double vectors =
      domain.volume(terms) / layout.lanes / occupancy(domain[terms.back()].size, layout.lanes);
  const double height = domain.volume(layout.rows);
  layout.cost = height * width * (kDotSlowdown * vectors + kFoldCost);
  if (layout.packs) layout.cost += width * vectors * packing_cost(narrow, terms.back());
  return layout;
}

std::unique_ptr<Strategy> dot_strategy(const Definition& definition, DotLayout layout,
                                       const IterationDomain& domain, const Target& target) {
  return std::make_unique<DotStrategy>(definition, std::move(layout), domain, target);
}

}  // namespace quorem::codegen
