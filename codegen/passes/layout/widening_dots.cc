#include "codegen/passes/layout/widening_dots.h"

#include <cstdint>
#include <utility>
#include <vector>

#include "codegen/ir/dtypes.h"

namespace quorem::codegen {

namespace {

/// One element of a word, widened.
struct WordElement {
  Expression word = nullptr;
  DType dtype = DType::Bool;
  uint64_t shift = 0;
};

Expression widened(ExpressionPool& pool, const WordElement& element, DType dtype) {
  const Expression count =
      pool.constant(Literal::from_integer(DType::Int32, static_cast<int64_t>(element.shift)));
  Expression value = pool.apply(Operation::ShiftRight, DType::Int32, {element.word, count});
  if (is_floating(element.dtype)) {
    const DType bits = signed_integer(itemsize(element.dtype));
    value = pool.apply(Operation::Bitcast, element.dtype, {pool.cast(value, bits)});
  }
  return pool.cast(pool.cast(value, element.dtype), dtype);
}

/// The inverse of `widened`.
std::optional<WordElement> as_word_element(Expression value) {
  if (!value->applies(Operation::Cast)) return std::nullopt;
  value = value->operands[0];
  const DType dtype = value->dtype;
  if (is_floating(dtype)) {
    if (!value->applies(Operation::Bitcast)) return std::nullopt;
    value = value->operands[0];
  }
  if (!value->applies(Operation::Cast) || !is_integer(value->dtype)) return std::nullopt;
  value = value->operands[0];
  if (!value->applies(Operation::ShiftRight) || value->dtype != DType::Int32 ||
      value->operands[1]->kind != ExpressionNode::Kind::Constant) {
    return std::nullopt;
  }
  return WordElement{value->operands[0], dtype, value->operands[1]->literal.bits};
}

}  // namespace

bool has_widening_dot(const Target& target, std::array<DType, 2> elements) {
  using enum DType;
  if (target.is_gpu() || target.instructions == InstructionSet::Neon) return false;
  if (elements == std::array{BFloat16, BFloat16}) return target.dots_bfloat16;
  if (elements == std::array{UInt8, Int8} || elements == std::array{Int8, UInt8}) {
    return target.dots_bytes;
  }
  return elements == std::array{Int16, Int16};
}

Expression term_of(ExpressionPool& pool, const WideningDot& dot, DType dtype) {
  Expression total = nullptr;
  for (int k = 0; k < elements_in_word(dot.elements[0]); ++k) {
    std::vector<Expression> factors;
    for (const int side : {0, 1}) {
      const DType element = dot.elements.at(side);
      const auto shift = static_cast<uint64_t>(k) * 8 * itemsize(element);
      factors.push_back(widened(pool, {dot.words.factors.at(side), element, shift}, dtype));
    }
    const Expression product = pool.apply(Operation::Multiply, dtype, std::move(factors));
    total = k == 0 ? product : pool.apply(Operation::Add, dtype, {total, product});
  }
  return total;
}

std::optional<WideningDot> widening_dot_of(Expression sum) {
  if (sum == nullptr || sum->operation != Operation::Add || itemsize(sum->dtype) != 4) return {};
  // From the last elements to the first.
  std::vector<Expression> products;
  Expression rest = sum->operands[0];
  for (; rest->applies(Operation::Add); rest = rest->operands[0]) {
    products.push_back(rest->operands[1]);
  }
  products.push_back(rest);
  if (products.size() == 1) return std::nullopt;

  WideningDot dot{.words = {.factors = {}}};
  for (size_t k = 0; k < products.size(); ++k) {
    const Expression product = products[products.size() - 1 - k];
    if (!product->applies(Operation::Multiply)) return std::nullopt;
    for (const int side : {0, 1}) {
      const std::optional<WordElement> element = as_word_element(product->operands[side]);
      if (!element) return std::nullopt;
      if (k == 0) {
        dot.words.factors.at(side) = element->word;
        dot.elements.at(side) = element->dtype;
      }
      if (element->word != dot.words.factors.at(side) || element->dtype != dot.elements.at(side) ||
          is_floating(element->dtype) != is_floating(sum->dtype) ||
          std::cmp_not_equal(elements_in_word(element->dtype), products.size()) ||
          element->shift != k * 8 * itemsize(element->dtype)) {
        return std::nullopt;
      }
    }
  }
  return dot;
}

std::optional<Product> any_product_of(Expression sum) {
  const std::optional<WideningDot> dot = widening_dot_of(sum);
  return dot ? dot->words : product_of(sum);
}

}  // namespace quorem::codegen
