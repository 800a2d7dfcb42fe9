#pragma once

#include <cstddef>
#include <string_view>
#include <utility>

#include "symbolic/text/lexer.h"

namespace quorem::symbolic {

/// An arithmetic operator that has just been read.
struct Infix {
  static constexpr int kSum = 0;
  static constexpr int kProduct = 1;

  /// The bytes at which its left operand and the operator itself start.
  size_t start = 0;
  size_t position = 0;
  std::string_view symbol;
  int precedence = kProduct;
};

/// Precedence climbing over Python's `+ - * / // %`, which associate to the left. It stops at an
/// operator whose precedence is below `least`. The grammar builds the tree: `operand(depth)` reads
/// an operand, and `join(left, infix, depth)` reads the right one, by calling this function with
/// `infix.precedence + 1`, and combines the two.
template <class Tree, class Grammar>
Tree read_arithmetic(Grammar& grammar, Lexer& lexer, int depth, int least = Infix::kSum) {
  const size_t start = lexer.here();
  Tree left = grammar.operand(depth);
  while (least <= Infix::kProduct) {
    Infix infix{start, lexer.here(), lexer.take_one_of({"*", "//", "/", "%"})};
    if (infix.symbol.empty() && least == Infix::kSum) {
      infix = {start, infix.position, lexer.take_one_of({"+", "-"}), Infix::kSum};
    }
    if (infix.symbol.empty()) break;
    left = grammar.join(std::move(left), infix, depth);
  }
  return left;
}

}  // namespace quorem::symbolic
