#include "codegen/schedule/gpu/tiles/gemm.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen::gpu {
namespace {

constexpr int kDeepestSlab = 16;
/// The sums of one invocation along one side fill at most this many bytes.
constexpr int kHeldBytes = 32;
/// With less reuse, or less work, reading a factor again from the cache is as good.
constexpr double kLeastReuse = 8;
constexpr double kLeastProducts = 8192;
/// Keeps a kernel within lavapipe's loop steps, since a term takes under five, packing included.
constexpr double kMostTerms = 8192;
constexpr double kFewestSplitTerms = 256;

Shape task_shape(const ContractionTiles& tiles) {
  Shape shape = shape_of(tiles.batch);
  for (const TileSide& side : tiles.product.sides) {
    shape.push_back(simplify(ceil_divide(total_elements(side.loops), side.tile())));
  }
  return shape;
}

/// Makes the slabs as deep as shared memory allows. False if even the least are too large.
bool fit_slabs(TileProduct& product, double terms, const Gpu& gpu) {
  // Matrices finish a slab many times sooner, so theirs are deeper, for fewer barriers.
  const int deepest = power_of_two(terms, kDeepestSlab * (product.uses_matrices() ? 2 : 1));
  for (product.depth = std::max(deepest, product.least_depth());
       product.depth >= product.least_depth(); product.depth /= 2) {
    SharedArrays arrays;
    product.reserve(arrays);
    if (arrays.bytes() <= gpu.shared_bytes) return true;
  }
  return false;
}

}  // namespace

bool suits_tiles(const Definition& definition, const Target& target) {
  const std::optional<Factors> factors = factors_of(definition);
  if (target.gpu.plain || !factors || loop_weight(definition.value) > 1) return false;
  const double terms = iterations(reduction_of(definition)->indices);
  const double reuse = std::min(iterations(factors->left_loops), iterations(factors->right_loops));
  return std::min(reuse, terms) >= kLeastReuse &&
         terms * iterations(definition.loops) >= kLeastProducts;
}

ContractionTiles choose_tiles(ExpressionPool& pool, const Definition& definition,
                              const Target& target) {
  const Gpu& gpu = target.gpu;
  const Factors factors = factors_of(definition).value();
  ContractionTiles tiles{.product = {reduction_of(definition),
                                     {factors.left, factors.right},
                                     {TileSide{factors.left_loops}, TileSide{factors.right_loops}}},
                         .batch = definition.loops};
  TileProduct& product = tiles.product;
  TileSide& rows = product.sides[0];
  TileSide& columns = product.sides[1];
  if (rows.loops.back() == definition.loops.back()) {
    std::swap(rows, columns);
    std::swap(product.factors[0], product.factors[1]);
  }
  columns.invocations = kColumnInvocations;
  rows.invocations = gpu.invocations / kColumnInvocations;
  for (TileSide& side : product.sides) {
    side.held = power_of_two(iterations(side.loops) / side.invocations,
                             kHeldBytes / std::max(itemsize(product.sum->dtype), 4));
    for (const Index& loop : side.loops) std::erase(tiles.batch, loop);
  }

  // With too few workgroups to fill the device, shrink the tiles, and then split the sum (split-K).
  const auto idleness = [&] {
    return static_cast<double>(gpu.busy_invocations) / gpu.invocations /
           std::max(largest_count(task_shape(tiles)), 1.0);
  };
  while (idleness() > 2 && std::max(rows.held, columns.held) > (idleness() > 8 ? 2 : kLanes)) {
    (rows.held >= columns.held ? rows : columns).held /= 2;
  }
  const double terms = iterations(product.sum->indices);
  TileProduct cooperative = product;
  for (TileSide& side : cooperative.sides) side.held = std::max(side.held, kLanes);
  cooperative.consider_matrices(pool, gpu);
  if (cooperative.uses_matrices() && fit_slabs(cooperative, terms, gpu)) {
    product = cooperative;
  } else {
    // The largest tile would leave no registers for a second level, nor room for another workgroup.
    if (rows.held == kHeldBytes / 4 && sums_in_two_levels(product.sum, target)) {
      columns.held = std::min(columns.held, kLanes);
    }
    fit_slabs(product, terms, gpu);
  }
  tiles.most_terms = kMostTerms;
  if (idleness() > 4 && terms >= 4 * kFewestSplitTerms) {
    tiles.most_terms = power_of_two(std::max(terms / idleness(), kFewestSplitTerms), kMostTerms);
  }
  return tiles;
}

Kernel write_contraction(Pipeline& pipeline, const Definition& definition, ContractionTiles tiles,
                         const Target& target, const std::string& name) {
  TileProduct& product = tiles.product;
  TileSides& sides = product.sides;
  const Shape tasks = task_shape(tiles);
  Workgroup group(pipeline, target, symbolic::element_count(tasks),
                  sides[0].invocations * sides[1].invocations);
  const std::vector<Index> task = group.coordinates(group.task(), tasks);
  const std::vector<Index> place =
      group.coordinates(group.invocation(), {sides[0].invocations, sides[1].invocations});
  for (const size_t side : {0, 1}) {
    sides[side].place = place[side];
    sides[side].first = task[tiles.batch.size() + side] * sides[side].tile();
  }
  ElementContext batch(group.root(), tiles.batch, task);
  SharedArrays arrays;
  product.reserve(arrays);
  Definition epilogue = definition;
  epilogue.value = pipeline.pool.replace(definition.value, product.sum,
                                         pipeline.pool.parameter(product.sum->dtype, 0));
  const Predicate is_needed =
      over(definition.needed, {slice_of(sides[0]), slice_of(sides[1])}, true);
  group.workspace().when(batch.context().at(is_needed, 0), [&] {
    const Values sums = ProductWriter(group, batch.context(), arrays, product).add_all();
    store_tile(group, batch.context(), sides, definition, epilogue,
               [&](EmitContext& context, int row, int first, int lanes) {
                 const auto own = sums.begin() + (int64_t{row} * sides[1].held) + first;
                 context.remember(product.sum, 0,
                                  group.builder().apply(Opcode::Build, {own, own + lanes}));
               });
  });
  return group.finish(name);
}

}  // namespace quorem::codegen::gpu
