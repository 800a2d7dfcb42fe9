#include "codegen/schedule/cpu/fused/tile_product.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/emit_context.h"
#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/cpu/gemm/packing.h"
#include "codegen/schedule/cpu/strategies/strategy.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

/// More rows in a register block run out of general registers for their addresses.
constexpr int kMostBlockRows = 12;

/// A contraction with one long loop for each factor, and one of terms.
struct TileProduct {
  /// The factor that is loaded in vectors, along the columns. The other is broadcast.
  int panel = 0;
  Index columns;
  Index rows;
  Index terms;
};

std::optional<TileProduct> as_tile_product(const Definition& definition,
                                           const IterationDomain& tile, const Target& target) {
  const std::optional<Factors> factors = factors_of(definition);
  if (!factors) return std::nullopt;
  const std::vector<Index>& terms = reduction_of(definition)->indices;
  if (terms.size() != 1 || tile[terms[0]].size > 2 * target.contraction_depth) return std::nullopt;
  std::vector<Index> loops = definition.loops;
  std::erase_if(loops, [&](const Index& loop) { return tile[loop].size == 1; });
  if (loops.size() != 2) return std::nullopt;
  for (const int along : {1, 0}) {
    const Index& columns = loops[along];
    const Index& rows = loops[1 - along];
    const int panel = std::ranges::count(factors->left_loops, columns) != 0 ? 0 : 1;
    const Stride stride = stride_of(definition.coordinates[0], columns);
    if (stride.regular && stride.step == 1 &&
        std::ranges::count(factors->left_loops, panel == 0 ? columns : rows) != 0 &&
        std::ranges::count(factors->right_loops, panel == 0 ? rows : columns) != 0) {
      return TileProduct{panel, columns, rows, terms[0]};
    }
  }
  return std::nullopt;
}

/// Packs the factors that need it, except those that use the loop `skipped`. The panel's rows must
/// be contiguous, and close enough not to conflict in L1.
Definition with_factors_packed(Workspace& workspace, Definition definition,
                               const TileProduct& product, const IterationDomain& tile,
                               const std::optional<Index>& skipped) {
  const auto& [panel, columns, rows, terms] = product;
  const std::array<Expression, 2> factors = product_of(reduction_of(definition)).value().factors;
  const auto is_chosen = [&](Expression factor) {
    return !skipped || !factor->depends_on(*skipped);
  };
  const Expression vectors = factors.at(panel);
  const int lanes = workspace.target().vector_bytes / itemsize(vectors->dtype);
  const bool is_ready = is_plain(vectors) && stride_of(vectors->indices[0], columns).step == 1 &&
                        std::abs(stride_of(vectors->indices[0], terms).step) <=
                            2 * round_up(tile[columns].size, lanes);
  if (is_chosen(vectors) && !is_ready) {
    definition = pack_factor(workspace, std::move(definition), panel,
                             {.order = {terms, columns}, .lanes = lanes}, tile);
  }
  if (is_chosen(factors.at(1 - panel)) && !is_plain(factors.at(1 - panel))) {
    definition =
        pack_factor(workspace, std::move(definition), 1 - panel, {.order = {rows, terms}}, tile);
  }
  return definition;
}

/// Packs what the epilogue reads transposed, such as attention's mask. A register block has fewer
/// rows than a vector has lanes, so each would otherwise transpose a whole square to use a part.
Definition with_epilogue_packed(Workspace& workspace, Definition definition,
                                const TileProduct& product, const IterationDomain& tile,
                                int lanes) {
  Packing packing{.order = {product.rows, product.columns}, .lanes = lanes};
  std::ranges::copy_if(definition.loops, std::back_inserter(packing.fixed),
                       [&](const Index& loop) { return tile[loop].size == 1; });
  const auto is_outside_sum = [&](const Index& variable) {
    return workspace.is_size(variable) || std::ranges::count(definition.loops, variable) != 0;
  };
  for (const Expression load : loads_of(definition)) {
    if (!is_plain(load) || load->format || !std::ranges::all_of(load->free, is_outside_sum) ||
        !stride_of(load->indices[0], product.rows).is_unit() ||
        std::abs(stride_of(load->indices[0], product.columns).step) <= 1) {
      continue;
    }
    const Expression packed = pack(workspace, load, packing, tile);
    definition.value = workspace.pool().replace(definition.value, load, packed);
  }
  return definition;
}

}  // namespace

Index visible_tiles(Workspace& workspace, const IterationDomain& domain, const Tile& tile,
                    const Predicate& guard) {
  const Blocking none;
  const EmitContext context(workspace, domain, none);
  Index first = 0;
  Index last = tile.loop.upper();
  for (const Index& condition : guard.conditions()) {
    const std::optional<Threshold> found = context.threshold(condition, tile.loop);
    if (!found || found->coefficient == 0) continue;
    if (found->coefficient > 0) {
      first = maximum(first, ceil_divide(-found->most, found->coefficient));
    } else {
      last = minimum(last, floor_divide(found->most, -found->coefficient));
    }
  }
  return workspace.pool().variable("t", simplify(floor_divide(first, tile.size)),
                                   simplify(floor_divide(last, tile.size)));
}

Definition with_invariants_packed(Workspace& workspace, Definition definition,
                                  const IterationDomain& tile, const Index& loop) {
  const std::optional<TileProduct> product = as_tile_product(definition, tile, workspace.target());
  if (!product) return definition;
  return with_factors_packed(workspace, std::move(definition), *product, tile, loop);
}

void write_on_tile(Workspace& workspace, const Definition& definition,
                   const IterationDomain& tile) {
  const Target& target = workspace.target();
  const std::optional<TileProduct> product = as_tile_product(definition, tile, target);
  if (!product) return write_definition(workspace, definition, tile);
  const auto& [panel, columns, rows, terms] = *product;
  const int lanes = target.vector_bytes / itemsize(reduction_of(definition)->dtype);
  const auto width = std::min<int64_t>(divide_up(tile[columns].size, lanes), target.block_vectors);
  const auto fitting = std::min<int64_t>(target.vector_registers * 3 / 4 / width, kMostBlockRows);
  const int64_t height = divide_up(tile[rows].size, divide_up(tile[rows].size, fitting));
  Blocking blocking{.reduction = {{terms, 1, target.terms_in_turn}}, .peel = true};
  for (const Index& loop : definition.loops) {
    if (tile[loop].size == 1) blocking.loops.push_back({loop});
  }
  blocking.loops.push_back({rows, 1, static_cast<int>(height)});
  blocking.loops.push_back({columns, lanes, static_cast<int>(width)});
  const Definition packed = with_factors_packed(workspace, definition, *product, tile, {});
  write_loop_nest(workspace, with_epilogue_packed(workspace, packed, *product, tile, lanes), tile,
                  blocking);
}

}  // namespace quorem::codegen
