#include "codegen/passes/loops.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/ir/stage/analysis.h"
#include "symbolic/ranges.h"

namespace quorem::codegen {

namespace {

using symbolic::LoopNest;
using symbolic::RangeChange;
using LoopTransform = RangeChange (*)(const LoopNest&, const symbolic::LoopMaker&);

void add_accesses(const Pipeline& pipeline, Expression root, LoopNest& nest) {
  for (const Expression node : nodes_of(root)) {
    if (node->kind == ExpressionNode::Kind::Load) {
      const Index address = node->indices.size() == 1 ? node->indices[0]
                                                      : address_of(pipeline.arrays[node->number],
                                                                   node->indices, node->predicate);
      nest.accesses.push_back({address, node->predicate});
    } else if (node->kind == ExpressionNode::Kind::IndexValue) {
      nest.accesses.push_back({node->indices[0], {}});
    } else if (!node->predicate.is_true()) {
      nest.accesses.push_back({0, node->predicate});
    }
  }
}

void add_accesses(const Pipeline& pipeline, const Definition& definition, LoopNest& nest) {
  const Index address = definition.coordinates.size() == 1
                            ? definition.coordinates[0]
                            : address_of(pipeline.arrays[definition.array], definition.coordinates);
  nest.accesses.push_back({address, {}});
  if (!definition.needed.is_true()) nest.accesses.push_back({0, definition.needed});
  add_accesses(pipeline, definition.value, nest);
}

/// Moves the loops that are not in `fixed` out of `loops`.
std::vector<Index> take_free(std::vector<Index>& loops, const std::vector<Index>& fixed) {
  const auto rest = std::ranges::stable_partition(
      loops, [&](const Index& loop) { return std::ranges::find(fixed, loop) != fixed.end(); });
  std::vector<Index> taken(rest.begin(), rest.end());
  loops.erase(rest.begin(), rest.end());
  return taken;
}

symbolic::LoopMaker loop_maker(Pipeline& pipeline, const char* prefix) {
  return [&pipeline, prefix](const Index& size) { return pipeline.pool.loop(prefix, size); };
}

/// Whether the nest is short and its addresses too complex for any change of loops to make them
/// affine, so that trying would only cost planning time.
bool is_hopeless(const LoopNest& nest) {
  constexpr double kFewIterations = 4096;
  constexpr int64_t kTangled = 100;
  return iterations(nest.loops) <= kFewIterations &&
         std::ranges::any_of(nest.accesses, [](const symbolic::Access& access) {
           return written_size(access.address) > kTangled;
         });
}

Definition change_loops(Pipeline& pipeline, Definition definition, const std::vector<Index>& fixed,
                        LoopTransform step) {
  LoopNest nest{.loops = take_free(definition.loops, fixed)};
  add_accesses(pipeline, definition, nest);
  const RangeChange change =
      is_hopeless(nest) ? RangeChange{nest.loops} : step(nest, loop_maker(pipeline, "i"));
  definition.loops.insert(definition.loops.end(), change.loops.begin(), change.loops.end());
  return substitute(pipeline.pool, std::move(definition), change.substitution);
}

void order_by_stride(std::vector<Index>& loops, const std::vector<symbolic::Access>& accesses) {
  const auto distance = [&](const Index& loop) {
    double total = 0;
    for (const symbolic::Access& access : accesses) {
      total += std::abs(static_cast<double>(stride_of(access.address, loop).step));
    }
    return total;
  };
  std::ranges::stable_sort(loops, std::greater(), distance);
}

LoopNest nest_of(const Pipeline& pipeline, ExpressionNode& reduce,
                 const std::vector<Index>& fixed) {
  LoopNest nest{.loops = take_free(reduce.indices, fixed), .guard = reduce.predicate};
  add_accesses(pipeline, reduce.operands[0], nest);
  order_by_stride(nest.loops, nest.accesses);
  return nest;
}

void apply_change(Pipeline& pipeline, ExpressionNode& reduce, const RangeChange& change) {
  reduce.indices.insert(reduce.indices.end(), change.loops.begin(), change.loops.end());
  if (change.substitution.empty()) return;
  const Expression guard =
      pipeline.pool.substitute(pipeline.pool.condition(reduce.predicate), change.substitution);
  const bool never = guard->kind == ExpressionNode::Kind::Constant && guard->literal.bits == 0;
  reduce.predicate = never ? Predicate::never() : guard->predicate;
  reduce.operands[0] = pipeline.pool.substitute(reduce.operands[0], change.substitution);
}

/// Removes reduction loops that the term does not use: a maximum stays, and a sum is multiplied.
void remove_repeats(Pipeline& pipeline, ExpressionNode& reduce, const std::vector<Index>& fixed) {
  if (reduce.operation == Operation::Multiply) return;
  std::vector<Index> kept = fixed;
  for (const Index& loop : reduce.indices) {
    if (!extent(loop).is_constant()) kept.push_back(loop);  // It may have no iterations.
  }
  const LoopNest nest = nest_of(pipeline, reduce, kept);
  const RangeChange change = remove_loops(nest);
  apply_change(pipeline, reduce, change);
  if (reduce.operation != Operation::Add || change.loops.size() == nest.loops.size()) return;
  int64_t repeats = 1;
  for (const Index& loop : nest.loops) {
    if (std::ranges::count(change.loops, loop) == 0) repeats *= extent(loop).offset();
  }
  ExpressionPool& pool = pipeline.pool;
  const Expression once =
      pool.reduce(Operation::Add, reduce.indices, reduce.operands[0], reduce.predicate);
  reduce = *pool.apply(Operation::Multiply, reduce.dtype,
                       {once, pool.constant(Literal::from_integer(reduce.dtype, repeats))});
}

void normalise_reduction(Pipeline& pipeline, ExpressionNode& reduce,
                         const std::vector<Index>& fixed) {
  for (const LoopTransform step : {symbolic::shrink_loops, symbolic::merge_loops,
                                   symbolic::split_loops, symbolic::merge_loops}) {
    if (reduce.predicate.is_false()) return;
    const LoopNest nest = nest_of(pipeline, reduce, fixed);
    apply_change(pipeline, reduce, step(nest, loop_maker(pipeline, "r")));
  }
  if (!reduce.predicate.is_false()) remove_repeats(pipeline, reduce, fixed);
}

}  // namespace

Shape extents_of(std::span<const Index> loops) {
  Shape shape;
  for (const Index& loop : loops) shape.push_back(extent(loop));
  return shape;
}

std::vector<Index> in_memory_order(const Pipeline& pipeline, Expression reader,
                                   std::vector<Index> loops) {
  std::vector<symbolic::Access> loads;
  for (const Expression node : nodes_of(reader)) {
    if (node->kind != ExpressionNode::Kind::Load) continue;
    loads.push_back({address_of(pipeline.arrays[node->number], node->indices, node->predicate)});
  }
  order_by_stride(loops, loads);
  return loops;
}

std::vector<Index> own_loops(const Stage& stage, const Definition& definition) {
  std::vector<Index> loops = definition.loops;
  return take_free(loops, stage.shared);
}

Definition split_loops(Pipeline& pipeline, Definition definition, const std::vector<Index>& fixed) {
  return change_loops(pipeline, std::move(definition), fixed, symbolic::split_loops);
}

Definition normalise_loops(Pipeline& pipeline, Definition definition,
                           const std::vector<Index>& fixed) {
  order_by_stride(definition.loops, {{definition.coordinates[0], {}}});
  // Merging first lets a reshape from (6, 10) to (4, 15) split where its source does.
  for (const LoopTransform step :
       {symbolic::merge_loops, symbolic::split_loops, symbolic::merge_loops}) {
    definition = change_loops(pipeline, std::move(definition), fixed, step);
  }
  order_by_stride(definition.loops, {{definition.coordinates[0], {}}});
  definition.value = pipeline.pool.rewrite(definition.value, [&](ExpressionNode& node) {
    if (node.kind == ExpressionNode::Kind::Reduce) normalise_reduction(pipeline, node, fixed);
  });
  return definition;
}

Stage merge_shared_loops(Pipeline& pipeline, Stage stage) {
  LoopNest nest{.loops = stage.shared};
  for (const Definition& definition : stage.definitions) add_accesses(pipeline, definition, nest);
  const RangeChange change = merge_loops(nest, loop_maker(pipeline, "i"));
  for (Definition& definition : stage.definitions) {
    const std::vector<Index> own = take_free(definition.loops, stage.shared);
    definition.loops = change.loops;
    definition.loops.insert(definition.loops.end(), own.begin(), own.end());
    definition = substitute(pipeline.pool, std::move(definition), change.substitution);
  }
  stage.shared = change.loops;
  return stage;
}

Definition flatten_accesses(Pipeline& pipeline, Definition definition) {
  definition.coordinates = {address_of(pipeline.arrays[definition.array], definition.coordinates)};
  definition.value = pipeline.pool.rewrite(definition.value, [&](ExpressionNode& node) {
    if (node.kind != ExpressionNode::Kind::Load) return;
    node.indices = {address_of(pipeline.arrays[node.number], node.indices, node.predicate)};
  });
  return definition;
}

}  // namespace quorem::codegen
