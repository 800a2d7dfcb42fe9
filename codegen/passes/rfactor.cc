#include "codegen/passes/rfactor.h"

#include <cstdint>

#include "codegen/ir/stage/analysis.h"
#include "codegen/passes/loops.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

ReductionParts strip_mine(ExpressionPool& pool, Expression reduction, double most_terms) {
  std::vector<Index> outer = reduction->indices;
  std::vector<Index> inner;
  while (iterations(inner) * iterations({&outer.back(), 1}) <= most_terms) {
    inner.insert(inner.begin(), outer.back());
    outer.pop_back();
  }
  const Index cut = outer.back();
  const auto length = static_cast<int64_t>(most_terms / iterations(inner));
  Expression term = reduction->operands[0];
  Predicate guard = reduction->predicate;
  if (length > 1) {
    outer.back() = pool.loop("i", simplify(ceil_divide(extent(cut), length)));
    inner.insert(inner.begin(), pool.loop("r", length));
    const symbolic::Substitution value = {{cut, outer.back() * length + inner.front()}};
    // The last part runs past the end. Loads get that bound too, since a schedule may evaluate
    // them before it tests the guard.
    term = pool.rewrite(term, [&](ExpressionNode& node) {
      if (node.kind != ExpressionNode::Kind::Load || !node.depends_on(cut)) return;
      node.predicate = node.predicate & less(cut, extent(cut));
    });
    term = pool.substitute(term, value);
    guard = simplify(substitute(guard & less(cut, extent(cut)), value));
  }
  return {.loops = outer, .value = pool.reduce(reduction->operation, inner, term, guard)};
}

SplitReduction rfactor(Pipeline& pipeline, const Definition& definition,
                       const ReductionParts& parts, const std::vector<Index>& outputs,
                       DType total) {
  ExpressionPool& pool = pipeline.pool;
  const Expression reduction = reduction_of(definition);
  const auto with_outputs = [&](std::vector<Index> part) {
    part.insert(part.end(), outputs.begin(), outputs.end());
    return part;
  };
  const Shape shape = extents_of(with_outputs(parts.loops));
  const int array = pipeline.add_array(reduction->dtype, shape);
  const Index address = address_of(pipeline.arrays[array], with_outputs(parts.loops));

  Definition partial{array, definition.loops, {address}, parts.value, definition.needed};
  if (parts.of_task.empty()) {
    partial.loops = with_outputs(parts.loops);
  } else {
    partial.coordinates = {address_of(pipeline.arrays[array], with_outputs(parts.of_task))};
  }
  const Expression part = pool.cast(pool.load(reduction->dtype, array, {address}), total);
  const Expression whole = pool.reduce(reduction->operation, parts.loops, part);
  Definition combine = definition;
  combine.value = pool.replace(definition.value, reduction, pool.cast(whole, reduction->dtype));
  return {partial, combine};
}

}  // namespace quorem::codegen
