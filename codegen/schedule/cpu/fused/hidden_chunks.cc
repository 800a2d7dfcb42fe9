#include "codegen/schedule/cpu/fused/hidden_chunks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "codegen/math/number.h"
#include "codegen/schedule/common/loop_nest.h"
#include "codegen/schedule/cpu/strategies/blocking.h"

namespace quorem::codegen {

namespace {

bool has_reduction(Expression root) {
  return std::ranges::count(nodes_of(root), ExpressionNode::Kind::Reduce, &ExpressionNode::kind) !=
         0;
}

/// An upper bound on `score` that computes no reduction, or null if there is only `unknown`. That
/// is so near to overflow that the order of a sum decides whether it is reached.
Expression upper_bound(ExpressionPool& pool, Expression score, Expression unknown) {
  if (!has_reduction(score)) return score;
  const std::vector<Expression>& operands = score->operands;
  const auto bound = [&](int side) {
    const Expression found = upper_bound(pool, operands[side], unknown);
    return found != nullptr ? found : unknown;
  };
  const auto apply = [&](std::vector<Expression> given) {
    return pool.apply(score->operation, score->dtype, std::move(given));
  };
  if (score->applies(Operation::Where) && !has_reduction(operands[0])) {
    return apply({operands[0], bound(1), bound(2)});
  }
  const bool commutes = score->applies(Operation::Add) || score->applies(Operation::Multiply);
  if (!commutes && !score->applies(Operation::Subtract) && !score->applies(Operation::Divide)) {
    return nullptr;
  }
  const int side = commutes && !has_reduction(operands[0]) ? 1 : 0;
  const Expression other = operands[1 - side];
  if (has_reduction(other)) return nullptr;
  if (score->applies(Operation::Add) || score->applies(Operation::Subtract)) {
    return apply({bound(side), other});
  }
  const Expression unscaled = upper_bound(pool, operands[side], unknown);
  if (unscaled == nullptr) return nullptr;
  const Expression is_positive =
      pool.apply(Operation::Less, DType::Bool, {pool.constant({.dtype = score->dtype}), other});
  const Expression infinity = pool.constant(identity(Operation::Minimum, score->dtype));
  return pool.apply(Operation::Where, score->dtype,
                    {is_positive, apply({unscaled, other}), infinity});
}

}  // namespace

Expression may_have_weight(ExpressionPool& pool, const Stream& stream) {
  if (!stream.softmax || !stream.has_only_weighted_sums) return nullptr;
  Expression score = stream.softmax->scores;
  for (auto row = stream.scoring.rbegin(); row != stream.scoring.rend(); ++row) {
    if (!stream.chunked.contains(row->array)) continue;
    score =
        pool.replace(score, pool.load(row->value->dtype, row->array, row->coordinates), row->value);
  }
  const DType dtype = score->dtype;
  const int bias = FloatFormat(dtype).bias;
  const auto number = [&](double value) {
    return pool.constant(Literal::from_double(dtype, value));
  };
  const Expression most =
      has_reduction(score) ? upper_bound(pool, score, number(std::ldexp(1, bias - 1))) : nullptr;
  if (most == nullptr || !most->depends_on(stream.loop)) return nullptr;
  const Expression used =
      pool.apply(Operation::Maximum, dtype,
                 {stream.softmax->running_max, pool.constant(lowest_running_max(dtype))});
  // The exponential of anything below `-bias` is zero.
  const Expression least = pool.apply(Operation::Subtract, dtype, {used, number(bias)});
  return pool.apply(Operation::Not, DType::Bool,
                    {pool.apply(Operation::Less, DType::Bool, {most, least})});
}

void unless_hidden(Workspace& workspace, Expression may_weigh, const Predicate& guard,
                   const std::vector<Index>& fixed, const std::array<Index, 2>& loops,
                   const IterationDomain& chunk, const std::function<void()>& body) {
  ExpressionPool& pool = workspace.pool();
  Builder& builder = workspace.builder();
  // Floats keep the test in the lanes of the scores.
  const auto number = [&](double value) {
    return pool.constant(Literal::from_double(DType::Float32, value));
  };
  const Expression count =
      pool.apply(Operation::Where, DType::Float32, {may_weigh, number(1), number(0)});
  const int array = workspace.scratch(DType::Float32, 1);
  const auto any_in = [&](const IterationDomain& part) {
    const Expression total = pool.reduce(Operation::Add, {loops[0], loops[1]}, count, guard);
    const Definition test{array, fixed, {0}, total};
    write_loop_nest(workspace, test, part, choose_blocking(test, part, workspace.target()));
    return Values{(Number(builder, builder.load({workspace.memory(array), 0})) > 0).value()};
  };
  // One row settles it for most chunks that are not hidden.
  const Index& first = chunk[loops[0]].begin;
  Values in_first = any_in(chunk.with(loops[0], {first, first + 1, 1}));
  const Values in_any =
      builder.branch(in_first[0], [&] { return in_first; }, [&] { return any_in(chunk); });
  const auto taken = [&] {
    body();
    return Values();
  };
  builder.branch(in_any[0], taken, [] { return Values(); });
}

}  // namespace quorem::codegen
