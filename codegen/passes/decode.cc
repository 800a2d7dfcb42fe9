#include "codegen/passes/decode.h"

#include <algorithm>

#include "codegen/ir/block_layout.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::codegen {
namespace {

/// Builds the expression that dequantises one element: `scale * quant + offset`.
class Decoder {
 public:
  Decoder(ExpressionPool& pool, const ExpressionNode& load, const Layout& layout)
      : pool_(pool),
        load_(load),
        layout_(layout),
        start_(floor_divide(load.indices[0], layout.size) * layout.bytes),
        position_(remainder(load.indices[0], layout.size)) {}

  Expression element() const {
    const Expression scaled =
        apply(Operation::Multiply, value(layout_.scale), value(layout_.quant));
    return layout_.offset ? apply(Operation::Add, scaled, value(*layout_.offset)) : scaled;
  }

 private:
  Expression apply(Operation operation, Expression left, Expression right) const {
    return pool_.apply(operation, left->dtype, {left, right});
  }

  /// Applies an operation whose right identity is zero, and omits it if `right` is zero.
  Expression adjust(Operation operation, Expression left, const Index& right) const {
    if (right == Index(0)) return left;
    return apply(operation, left, integer(right));
  }

  Expression integer(const Index& index) const {
    return index.is_constant() ? pool_.constant(Literal::from_integer(DType::Int32, index.offset()))
                               : pool_.cast(pool_.index_value(index), DType::Int32);
  }

  Index here(const Index& index) const {
    return simplify(substitute(index, {{layout_.position, position_}}), load_.predicate);
  }

  Expression byte(const Index& offset) const {
    return pool_.cast(
        pool_.load(DType::UInt8, load_.number, {here(start_ + offset)}, load_.predicate),
        DType::Int32);
  }

  Expression bits(const std::vector<Bits>& parts) const {
    Expression whole = nullptr;
    int width = 0;
    for (const Bits& part : parts) {
      Expression piece = adjust(Operation::ShiftRight, byte(part.byte), here(part.shift));
      if (part.count < 8) piece = apply(Operation::And, piece, integer((1 << part.count) - 1));
      piece = adjust(Operation::ShiftLeft, piece, width);
      whole = whole == nullptr ? piece : apply(Operation::Or, whole, piece);
      width += part.count;
    }
    return whole;
  }

  Expression value(const Field& field) const {
    const Expression biased = adjust(Operation::Xor, bits(field.parts), field.flipped_bits());
    return pool_.cast(adjust(Operation::Subtract, biased, field.zero), DType::Float32);
  }

  Expression value(const Coefficient& coefficient) const {
    const Expression half = bits({{coefficient.byte, 0, 8}, {coefficient.byte + 1, 0, 8}});
    Expression real = pool_.cast(
        pool_.apply(Operation::Bitcast, DType::Float16, {pool_.cast(half, DType::UInt16)}),
        DType::Float32);
    if (coefficient.is_negated) real = pool_.apply(Operation::Negate, DType::Float32, {real});
    if (coefficient.multiplier.parts.empty()) return real;
    return apply(Operation::Multiply, real, value(coefficient.multiplier));
  }

  ExpressionPool& pool_;
  const ExpressionNode& load_;
  const Layout& layout_;
  Index start_;
  Index position_;
};

}  // namespace

bool decodes(Expression root) {
  return std::ranges::any_of(nodes_of(root),
                             [](Expression node) { return node->format.has_value(); });
}

Expression expand_decodes(ExpressionPool& pool, Expression root) {
  if (!decodes(root)) return root;
  return pool.rewrite(root, [&](ExpressionNode& node) {
    if (node.format) node = *Decoder(pool, node, layout_of(*node.format)).element();
  });
}

void expand_decodes(ExpressionPool& pool, Stage& stage) {
  for (Definition& definition : stage.definitions)
    definition.value = expand_decodes(pool, definition.value);
}

}  // namespace quorem::codegen
