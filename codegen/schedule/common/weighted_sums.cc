#include "codegen/schedule/common/weighted_sums.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "codegen/ir/stage/analysis.h"
#include "codegen/schedule/common/emit_context.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {

namespace {

bool is_number(Expression node, double value) {
  return node->kind == ExpressionNode::Kind::Constant && node->literal.to_double() == value;
}

/// What is left of `term` inside the sum along `loop`, or null.
Expression peel_scalings(ExpressionPool& pool, Expression term, const Index& loop,
                         const ExpressionTest& is_late, ScaledSum& scaled) {
  if (!is_late(term)) return term;
  const auto peel = [&](int side) {
    return peel_scalings(pool, term->operands[side], loop, is_late, scaled);
  };
  const auto is_invariant = [&](int side) { return !term->operands[side]->depends_on(loop); };
  int side = -1;
  if (term->applies(Operation::Negate) || (term->applies(Operation::Divide) && is_invariant(1))) {
    side = 0;
  } else if (term->applies(Operation::Where) && is_invariant(0)) {
    if (is_number(term->operands[1], 0)) side = 2;
    if (is_number(term->operands[2], 0)) side = 1;
  } else if (term->applies(Operation::Multiply)) {
    if (!is_invariant(0) && !is_invariant(1)) {
      const Expression left = peel(0);
      const Expression right = peel(1);
      if (left == nullptr || right == nullptr) return nullptr;
      return pool.apply(Operation::Multiply, term->dtype, {left, right});
    }
    side = is_invariant(0) ? 1 : 0;
  }
  if (side < 0) return nullptr;
  const Expression inside = peel(side);
  scaled.scalings.emplace_back(term, side);
  return inside;
}

bool is_multiple_of(Expression term, Expression weight) {
  if (!term->applies(Operation::Multiply)) return term == weight;
  return std::ranges::any_of(std::array{0, 1}, [&](int side) {
    const auto reads_weight = [&](Expression node) {
      return node->kind == ExpressionNode::Kind::Load && node->number == weight->number;
    };
    return std::ranges::none_of(nodes_of(term->operands[1 - side]), reads_weight) &&
           is_multiple_of(term->operands[side], weight);
  });
}

}  // namespace

Expression ScaledSum::of(ExpressionPool& pool, Expression total) const {
  for (const auto& [operation, side] : scalings) {
    std::vector<Expression> operands = operation->operands;
    operands[side] = total;
    total = pool.apply(operation->operation, operation->dtype, std::move(operands));
  }
  return total;
}

std::optional<ScaledSum> with_scalings_outside(ExpressionPool& pool, Expression sum,
                                               const ExpressionTest& is_late) {
  ScaledSum scaled;
  const auto peel = [&](Expression term) {
    return peel_scalings(pool, term, sum->indices[0], is_late, scaled);
  };
  if (std::optional<Product> product = product_of(sum); product && product->absorbing) {
    for (Expression& factor : product->factors) {
      factor = peel(factor);
      if (factor == nullptr) return std::nullopt;
    }
    scaled.sum = with_product(pool, sum, *product);
    return scaled;
  }
  const Expression term = peel(sum->operands[0]);
  if (term == nullptr) return std::nullopt;
  scaled.sum = pool.reduce(Operation::Add, sum->indices, term, sum->predicate);
  return scaled;
}

bool is_quotient(Expression value, Expression numerator, Expression denominator) {
  const auto divides = [&](Expression node) {
    return node->applies(Operation::Divide) && node->operands[1] == denominator;
  };
  if (divides(value)) return value->operands[0] == numerator;
  return value->applies(Operation::Multiply) &&
         std::ranges::any_of(std::array{0, 1}, [&](int side) {
           const Expression other = value->operands[1 - side];
           return value->operands[side] == numerator && divides(other) &&
                  is_number(other->operands[0], 1);
         });
}

Expression without_probability_tests(ExpressionPool& pool, Expression root, Expression weight,
                                     const ExpressionTest& is_probability) {
  return pool.rewrite(root, [&](ExpressionNode& node) {
    const bool is_equality = node.applies(Operation::Equal);
    if ((!is_equality && !node.applies(Operation::NotEqual)) || !is_probability(node.operands[0])) {
      return;
    }
    const Expression other = node.operands[1];
    if (other == node.operands[0]) {
      const Expression of_row = pool.replace(other, weight, pool.constant({.dtype = other->dtype}));
      node.operands = {of_row, of_row};
    } else if (other->kind == ExpressionNode::Kind::Constant &&
               std::isinf(other->literal.to_double())) {
      node = *pool.constant(Literal::from_integer(DType::Bool, is_equality ? 0 : 1));
    }
  });
}

bool is_linear_in(Expression sum, Expression weight) {
  const std::optional<Product> product = product_of(sum);
  const Expression term = sum->operands[0];
  return is_multiple_of(product && product->absorbing ? term->operands[1] : term, weight);
}

std::optional<Predicate> where_nonempty(Expression reduction) {
  const Index& loop = reduction->indices[0];
  std::vector<Index> firsts = {0};
  std::vector<Index> lasts = {loop.upper()};
  std::vector<Index> conditions;
  for (const Index& condition : reduction->predicate.conditions()) {
    const Index part = part_with(condition, loop);
    if (part.is_constant()) {
      conditions.push_back(condition);
    } else if (part == loop) {
      firsts.push_back(loop - condition);
    } else if (part == -loop) {
      lasts.push_back(condition + loop);
    } else {
      return std::nullopt;
    }
  }
  for (const Index& first : firsts) {
    for (const Index& last : lasts) conditions.push_back(last - first);
  }
  return simplify(Predicate(std::move(conditions)));
}

}  // namespace quorem::codegen
