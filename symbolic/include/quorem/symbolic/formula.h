#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

namespace detail {
class Tree;
}  // namespace detail

/// An expression as it is written: a tree of operators, in which equal subtrees are shared. Unlike
/// an Index, it has `%`, `or` and `==`, and its products need not be multiplied out.
class Formula {
 public:
  /// `Select` has the operands of `first if second else third`. `Negate` and `Not` have one.
  enum class Operator : uint8_t {
    Constant,
    Variable,
    Negate,
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Remainder,
    Minimum,
    Maximum,
    Select,
    True,
    False,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Equal,
    NotEqual,
    And,
    Or,
    Not,
  };

  /// As `to_string` writes `expression`, sharing divisions with the text of `beside`.
  explicit Formula(const Expression& expression, const Predicate& beside = {});
  /// Reads text as `parse` does, and keeps it as it is written.
  static Formula parse(std::string_view text, std::span<const Index> variables = {});

  Operator op() const;
  std::vector<Formula> operands() const;
  /// The Index or the Predicate that it computes. That of a leaf is the constant or the variable.
  Expression value() const;

 private:
  friend class detail::Tree;

  Formula(std::shared_ptr<const detail::Tree> tree, int root, std::optional<Expression> value);

  std::shared_ptr<const detail::Tree> tree_;
  int root_ = 0;
  std::optional<Expression> value_;
};

/// The shortest formula that a search finds to equal `formula` wherever `facts` hold. It never has
/// more divisions, nor more operators.
Formula simplify(const Formula& formula, const Predicate& facts = {});

/// Each distinct subtree counts once, and `x // c` and `x % c` are one division.
Complexity complexity(const Formula& formula);

/// Each variable that is written in `formula`, once.
std::vector<Index> variables(const Formula& formula);

/// The value of `formula` with other indices for its variables. A divisor may take any sign.
Expression substitute(const Formula& formula, const Substitution& substitution);

/// Python syntax.
std::string to_string(const Formula& formula);
/// As Python spells it: `//`, `min`, `if`. A leaf is `constant`, `variable`, `True` or `False`.
std::string_view to_string(Formula::Operator op);

/// A C expression over `long long` variables, with the same value wherever `facts` hold. It repeats
/// the operands of a minimum or a floor, so it throws std::length_error if they nest too deep.
/// Throws std::invalid_argument for a variable whose name C does not allow.
std::string to_c(const Formula& formula, const Predicate& facts = {});
/// A C function of the variables, in alphabetical order, that computes each subtree once.
std::string to_c_function(const Formula& formula, std::string_view name,
                          const Predicate& facts = {});

}  // namespace quorem::symbolic
