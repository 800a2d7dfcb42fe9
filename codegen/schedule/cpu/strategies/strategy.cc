#include "codegen/schedule/cpu/strategies/strategy.h"

#include "codegen/passes/layout/panels.h"
#include "codegen/passes/loops.h"
#include "codegen/schedule/cpu/gemm/gemm.h"
#include "codegen/schedule/cpu/strategies/blocking.h"
#include "codegen/schedule/cpu/strategies/row.h"

namespace quorem::codegen {

Definition normalise_for_strategy(Pipeline& pipeline, const Definition& definition,
                                  const IterationDomain& domain, const Target& target) {
  std::vector<Index> fixed = domain.partial_loops();
  if (const auto prepacked = find_prepacked(definition, target))
    fixed.push_back(prepacked->columns);
  return normalise_loops(pipeline, definition, fixed);
}

std::unique_ptr<Strategy> choose_strategy(const Definition& definition,
                                          const IterationDomain& domain, const Target& target) {
  if (auto contraction = contraction_strategy(definition, domain, target)) return contraction;
  if (reduction_of(definition) != nullptr) return row_strategy(definition, domain, target);
  return map_strategy(definition, domain, target);
}

void write_definition(Workspace& workspace, const Definition& definition,
                      const IterationDomain& domain) {
  const Definition normal =
      normalise_for_strategy(workspace.pipeline(), definition, domain, workspace.target());
  choose_strategy(normal, domain, workspace.target())->write(workspace, normal, domain);
}

void write_in_chunks(Workspace& workspace, const Definition& definition,
                     const IterationDomain& domain, const std::vector<Index>& loops,
                     const Tiling& chunks, DType total, const PartWriter& write_part) {
  ExpressionPool& pool = workspace.pool();
  const Expression reduction = reduction_of(definition);
  const TileStorage totals =
      workspace.scratch(total, loops, domain, lanes_for(definition, workspace.target()));
  const Expression so_far = pool.load(total, totals.array, {totals.address});

  Definition part{
      totals.array, loops, {totals.address}, pool.cast(reduction, total), definition.needed};
  if (tile_count(chunks, domain) > 1) {
    Definition start = part;
    start.value = pool.constant(identity(reduction->operation, total));
    write_definition(workspace, start, domain);
    part.value = pool.apply(reduction->operation, total, {so_far, part.value});
  }
  workspace.for_tiles(chunks, domain,
                      [&](const IterationDomain& chunk) { write_part(part, chunk); });

  Definition rest = definition;
  rest.value = pool.replace(definition.value, reduction, pool.cast(so_far, reduction->dtype));
  write_definition(workspace, rest, domain);
}

void write_in_place(Workspace& workspace, const Definition& definition,
                    const IterationDomain& domain, const Tiling& chunks,
                    const PartWriter& write_part) {
  ExpressionPool& pool = workspace.pool();
  const Expression reduction = reduction_of(definition);
  const DType dtype = reduction->dtype;
  const Expression so_far = pool.load(dtype, definition.array, definition.coordinates);
  workspace.for_tiles(chunks, domain, [&](const IterationDomain& chunk) {
    Index done;
    for (const Tile& tile : chunks) done = done + chunk[tile.loop].begin - domain[tile.loop].begin;
    Definition part = definition;
    const Expression start = pool.constant(identity(reduction->operation, dtype));
    part.value = pool.apply(reduction->operation, dtype,
                            {pool.where(less(Index(0), done), so_far, start), reduction});
    write_part(part, chunk);
  });
  if (definition.value == reduction) return;
  Definition rest = definition;
  rest.value = pool.replace(definition.value, reduction, so_far);
  write_definition(workspace, rest, domain);
}

}  // namespace quorem::codegen
