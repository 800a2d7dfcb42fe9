#include "codegen/passes/layout/pairs.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "codegen/passes/layout/hoister.h"

namespace quorem::codegen {

namespace {

constexpr int kHalfBits = 16;
/// No deeper expression is taken for a small integer.
constexpr int kMostDepth = 8;

Expression with_constant(ExpressionPool& pool, Operation operation, Expression word, int number) {
  return pool.apply(operation, DType::Int32,
                    {word, pool.constant(Literal::from_integer(DType::Int32, number))});
}

/// The operand of a shift by half a word, or null.
Expression unshifted(Expression value, Operation shift) {
  const bool is_shift = value != nullptr && value->applies(shift) &&
                        value->operands[1]->kind == ExpressionNode::Kind::Constant &&
                        value->operands[1]->literal.bits == kHalfBits;
  return is_shift ? value->operands[0] : nullptr;
}

}  // namespace

double Magnitudes::of(Expression value, int depth) const {
  if (!is_integer(value->dtype) || depth > kMostDepth) return HUGE_VAL;
  if (itemsize(value->dtype) == 1) return std::numeric_limits<uint8_t>::max();
  if (value->dtype != DType::Int32) return HUGE_VAL;
  if (value->kind == ExpressionNode::Kind::Constant) return std::abs(value->literal.to_double());
  if (value->kind == ExpressionNode::Kind::Load) {
    const auto found = of_array_.find(value->number);
    return found == of_array_.end() ? HUGE_VAL : found->second;
  }
  const auto operand = [&](size_t k) { return of(value->operands[k], depth + 1); };
  if (value->applies(Operation::Cast)) return operand(0);
  if (value->applies(Operation::Add) || value->applies(Operation::Subtract))
    return operand(0) + operand(1);
  return value->applies(Operation::Where) ? std::max(operand(1), operand(2)) : HUGE_VAL;
}

void Magnitudes::note(const Definition& definition) {
  if (definition.value->dtype != DType::Int32) return;
  double& most = of_array_[definition.array];
  most = std::max(most, of(definition.value, 0));
}

bool Magnitudes::fits_int16(Expression value) const {
  return value->dtype == DType::Int32 && of(value, 0) <= std::numeric_limits<int16_t>::max();
}

Expression in_pairs(ExpressionPool& pool, Expression factor, const Index& term, const Index& pair) {
  const Expression low = pool.substitute(factor, {{term, pair}});
  const Expression high = pool.substitute(zero_outside(pool, factor, less(term, extent(term))),
                                          {{term, pair + extent(pair)}});
  return pool.apply(Operation::Or, DType::Int32,
                    {with_constant(pool, Operation::And, low, (1 << kHalfBits) - 1),
                     with_constant(pool, Operation::ShiftLeft, high, kHalfBits)});
}

Expression paired_term(ExpressionPool& pool, const Product& pairs) {
  const auto product = [&](bool of_low_halves) {
    std::vector<Expression> halves;
    for (Expression word : pairs.factors) {
      if (of_low_halves) word = with_constant(pool, Operation::ShiftLeft, word, kHalfBits);
      halves.push_back(with_constant(pool, Operation::ShiftRight, word, kHalfBits));
    }
    return pool.apply(Operation::Multiply, DType::Int32, std::move(halves));
  };
  return pool.apply(Operation::Add, DType::Int32, {product(true), product(false)});
}

std::optional<Product> paired_product_of(Expression sum) {
  if (sum == nullptr || sum->dtype != DType::Int32 || sum->operation != Operation::Add ||
      !sum->operands[0]->applies(Operation::Add)) {
    return std::nullopt;
  }
  const Expression low = sum->operands[0]->operands[0];
  const Expression high = sum->operands[0]->operands[1];
  if (!low->applies(Operation::Multiply) || !high->applies(Operation::Multiply)) return {};
  Product pairs;
  for (const int side : {0, 1}) {
    const Expression word = unshifted(high->operands[side], Operation::ShiftRight);
    const Expression raised = unshifted(low->operands[side], Operation::ShiftRight);
    if (word == nullptr || word != unshifted(raised, Operation::ShiftLeft)) return std::nullopt;
    pairs.factors[side] = word;
  }
  return pairs;
}

std::optional<Product> any_product_of(Expression sum) {
  const std::optional<Product> plain = product_of(sum);
  return plain ? plain : paired_product_of(sum);
}

}  // namespace quorem::codegen
