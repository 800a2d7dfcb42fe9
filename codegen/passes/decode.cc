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

  Expression real(float number) const {
    return pool_.constant(Literal::from_double(DType::Float32, number));
  }

  Index here(const Index& index) const {
    return simplify(substitute(index, {{layout_.position, position_}}), load_.predicate);
  }

  Expression byte(const Index& offset) const {
    return pool_.cast(
        pool_.load(DType::UInt8, load_.number, {here(start_ + offset)}, load_.predicate),
        DType::Int32);
  }

  /// An int32 that holds the part, from its bit `part.shift` up.
  Expression holder(const Bits& part) const {
    if (part.table) {
      const Expression word =
          pool_.intern({.kind = ExpressionNode::Kind::Gather,
                        .dtype = DType::UInt32,
                        .number = static_cast<int>(*part.table),
                        .operands = {pool_.cast(bits(part.entry), DType::UInt32)}});
      return pool_.cast(word, DType::Int32);
    }
    const Expression low = byte(part.byte);
    if (bounds(part.shift).upper + part.count <= 8) return low;
    return apply(Operation::Or, low, adjust(Operation::ShiftLeft, byte(part.byte + 1), 8));
  }

  Expression bits(const std::vector<Bits>& parts) const {
    Expression whole = nullptr;
    int width = 0;
    for (const Bits& part : parts) {
      Expression piece = adjust(Operation::ShiftRight, holder(part), here(part.shift));
      if (part.count % 8 != 0) piece = apply(Operation::And, piece, integer((1 << part.count) - 1));
      piece = adjust(Operation::ShiftLeft, piece, width);
      whole = whole == nullptr ? piece : apply(Operation::Or, whole, piece);
      width += part.count;
    }
    return whole;
  }

  Expression where_less(Expression left, int right, Expression yes, Expression no) const {
    const Expression is_less = pool_.apply(Operation::Less, DType::Bool, {left, integer(right)});
    return pool_.apply(Operation::Where, yes->dtype, {is_less, yes, no});
  }

  /// The codebook is four words: two comparisons choose the word, and a shift the byte.
  Expression looked_up(const Field& field, Expression code) const {
    const auto word = [&](int number) {
      return integer(static_cast<int32_t>(field.codebook_word(number)));
    };
    const Expression chosen = where_less(code, 8, where_less(code, 4, word(0), word(1)),
                                         where_less(code, 12, word(2), word(3)));
    const Expression shift =
        adjust(Operation::ShiftLeft, apply(Operation::And, code, integer(3)), 3);
    return apply(Operation::And, apply(Operation::ShiftRight, chosen, shift), integer(255));
  }

  Expression value(const Field& field) const {
    Expression stored = bits(field.parts);
    if (!field.codebook.empty()) stored = looked_up(field, stored);
    const Expression biased = adjust(Operation::Xor, stored, field.flipped_bits());
    return pool_.cast(adjust(Operation::Subtract, biased, field.zero), DType::Float32);
  }

  Expression from_half(Expression half) const {
    return pool_.cast(
        pool_.apply(Operation::Bitcast, DType::Float16, {pool_.cast(half, DType::UInt16)}),
        DType::Float32);
  }

  Expression stored_float(const Coefficient& coefficient) const {
    const Expression own =
        bits(coefficient.float_bits(floor_divide(layout_.position, layout_.group)));
    if (coefficient.type == Coefficient::Float::E8M0) {
      // The two smallest are subnormal.
      const Expression normal =
          adjust(Operation::ShiftLeft, adjust(Operation::Subtract, own, 1), 23);
      const Expression tiny = adjust(Operation::ShiftLeft, adjust(Operation::Add, own, 1), 21);
      return pool_.apply(Operation::Bitcast, DType::Float32, {where_less(own, 2, tiny, normal)});
    }
    if (coefficient.type == Coefficient::Float::E4M3) {
      // Its fields, moved to those of a float16, make 1/256 of its value.
      const Expression half =
          adjust(Operation::ShiftLeft, apply(Operation::And, own, integer(127)), 7);
      const Expression kept = where_less(adjust(Operation::Xor, own, 127), 1, integer(0), half);
      return apply(Operation::Multiply, from_half(kept), real(128));
    }
    return from_half(own);
  }

  Expression value(const Coefficient& coefficient) const {
    Expression common = stored_float(coefficient);
    if (coefficient.factor != 1)
      common = apply(Operation::Multiply, common, real(coefficient.factor));
    if (coefficient.multiplier.parts.empty()) return common;
    Expression own = value(coefficient.multiplier);
    if (coefficient.bias != 0) own = apply(Operation::Add, own, real(coefficient.bias));
    return apply(Operation::Multiply, common, own);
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
