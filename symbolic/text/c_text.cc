// C's `/` and `%` round towards zero, so they are corrected unless bounds show that it is the
// floor.

#include <algorithm>
#include <set>
#include <stdexcept>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/integers.h"
#include "symbolic/text/tree.h"

namespace quorem::symbolic {
namespace {

constexpr size_t kLongestCExpression = size_t{1} << 20;

std::string c_identifier(const std::string& name) {
  static constexpr std::string_view kKeywords =
      " alignas alignof asm auto bool break case char const constexpr continue default do double "
      "else enum extern false float for goto if inline int long nullptr register restrict return "
      "short signed sizeof static static_assert struct switch thread_local true typedef typeof "
      "union unsigned void volatile while ";
  const auto is_allowed = [](char byte) {
    return absl::ascii_isalnum(byte) || byte == '_' || static_cast<unsigned char>(byte) >= 0x80;
  };
  if (name.empty() || absl::ascii_isdigit(name[0]) || !std::ranges::all_of(name, is_allowed) ||
      kKeywords.find(" " + name + " ") != std::string_view::npos) {
    throw std::invalid_argument("'" + name + "' cannot be a name in C");
  }
  return name;
}

class CPrinter {
 public:
  /// With `names_parts`, whatever would be written twice is computed by a statement.
  CPrinter(const Formula& formula, const Predicate& facts, bool names_parts)
      : tree_(Tree::of(formula)),
        root_(Tree::root_of(formula)),
        facts_(facts),
        names_parts_(names_parts),
        uses_(tree_.uses(root_)),
        texts_(uses_.size()) {
    for (Id id = 0; id <= root_; ++id) {
      if (uses_[id] > 0 && tree_[id].op == Operator::Variable) {
        variables_.insert(c_identifier(tree_[id].leaf.name()));
      }
    }
    for (Id id = 0; id <= root_; ++id) {
      if (uses_[id] == 0) continue;
      texts_[id] = print(tree_[id]);
      if (texts_[id].text.size() > kLongestCExpression && !names_parts_) {
        throw std::length_error("the expression is too long in C; print it as a function");
      }
      if (uses_[id] > 1) name(id);
      for (const Id operand : tree_[id].operands()) {
        if (uses_[operand] == 1) texts_[operand] = {};
      }
    }
  }

  const std::string& expression() const { return texts_[root_].text; }

  std::string function(const std::string& name) const {
    const std::string parameters =
        variables_.empty() ? "void" : "long long " + absl::StrJoin(variables_, ", long long ");
    return absl::StrCat("long long ", name, "(", parameters, ") {\n", statements_, "  return ",
                        expression(), ";\n}\n");
  }

 private:
  using Id = Tree::Id;

  enum class Level : uint8_t { Conditional, Or, And, Comparison, Sum, Product, Primary };

  struct Text {
    std::string text;
    Level level = Level::Primary;
    /// Whether its type is `long long`. A small literal is an `int`.
    bool is_wide = true;
  };

  void name(Id id) {
    if (!names_parts_ || tree_[id].operands().empty() || !named_.insert(id).second) return;
    std::string temporary = absl::StrCat("t", named_.size() - 1);
    while (variables_.contains(temporary)) temporary += '_';
    absl::StrAppend(&statements_, "  const long long ", temporary, " = ", texts_[id].text, ";\n");
    texts_[id] = {temporary};
  }

  std::string at_least(Id id, Level level) const {
    return texts_[id].level < level ? "(" + texts_[id].text + ")" : texts_[id].text;
  }

  Interval range(Id id) {
    if (values_.empty()) values_ = tree_.values(root_);
    return bounds(std::get<Index>(values_[id]), facts_);
  }

  Text infix(const Tree::Node& node, std::string_view symbol, Level level) const {
    const Id first = node.slots[0];
    const Id second = node.slots[1];
    const bool is_arithmetic = level >= Level::Sum;
    const Level tighter = level == Level::Product      ? Level::Primary
                          : level == Level::Sum        ? Level::Product
                          : level == Level::Comparison ? Level::Sum
                                                       : Level::Comparison;
    std::string left =
        at_least(first, is_arithmetic || texts_[first].level == level ? level : tighter);
    if (is_arithmetic && !texts_[first].is_wide && !texts_[second].is_wide) {
      left = "(long long)" + at_least(first, Level::Primary);
    }
    left.append(" ").append(symbol).append(" ").append(at_least(second, tighter));
    return {std::move(left), level, is_arithmetic};
  }

  /// `pattern` with the operands as `$0` and `$1`, each of which it may repeat.
  Text repeating(const Tree::Node& node, const char* pattern, Level level) {
    for (const Id operand : node.operands()) name(operand);
    const bool compares = node.op == Operator::Minimum || node.op == Operator::Maximum;
    const Level least = compares ? Level::Sum : Level::Primary;
    const auto [first, second, third] = node.slots;
    const bool is_wide = texts_[first].is_wide || texts_[second].is_wide;
    const std::string left =
        is_wide ? at_least(first, least) : "(long long)" + at_least(first, Level::Primary);
    return {absl::Substitute(pattern, left, at_least(second, least)), level};
  }

  Text division(const Tree::Node& node) {
    const bool is_quotient = node.op == Operator::FloorDivide;
    const Interval numerator = range(node.slots[0]);
    const Interval divisor = range(node.slots[1]);
    const bool is_positive = divisor.lower > 0;
    const bool is_negative = divisor.upper < 0;
    if ((is_positive && numerator.lower >= 0) || (is_negative && numerator.upper <= 0)) {
      return infix(node, is_quotient ? "/" : "%", Level::Product);
    }
    if (is_positive) {
      return repeating(node,
                       is_quotient ? "$0 / $1 - ($0 % $1 < 0)" : "$0 % $1 + ($0 % $1 < 0) * $1",
                       Level::Sum);
    }
    if (is_negative) {
      return repeating(node,
                       is_quotient ? "$0 / $1 - ($0 % $1 > 0)" : "$0 % $1 + ($0 % $1 > 0) * $1",
                       Level::Sum);
    }
    return repeating(node,
                     is_quotient
                         ? "$1 == 0 ? 0 : $0 / $1 - ($0 % $1 != 0 && ($0 < 0) != ($1 < 0))"
                         : "$1 == 0 ? $0 : $0 % $1 + ($0 % $1 != 0 && ($0 < 0) != ($1 < 0)) * $1",
                     Level::Conditional);
  }

  Text print(const Tree::Node& node) {
    const auto [first, second, third] = node.slots;
    switch (node.op) {
      case Operator::Constant:
        if (node.leaf.offset() < -kUnbounded)
          return {absl::StrCat(-kUnbounded, " - 1"), Level::Sum};
        return {absl::StrCat(node.leaf.offset()), Level::Primary, false};
      case Operator::Variable:
        return {node.leaf.name()};
      case Operator::True:
      case Operator::False:
        return {node.op == Operator::True ? "1" : "0", Level::Primary, false};
      case Operator::Negate:
        return {"-" + at_least(first, Level::Primary), Level::Product, texts_[first].is_wide};
      case Operator::Not:
        return {"!" + at_least(first, Level::Primary), Level::Product, false};
      case Operator::Add:
      case Operator::Subtract:
        return infix(node, to_string(node.op), Level::Sum);
      case Operator::Multiply:
        return infix(node, "*", Level::Product);
      case Operator::FloorDivide:
      case Operator::Remainder:
        return division(node);
      case Operator::Minimum:
        return repeating(node, "$0 < $1 ? $0 : $1", Level::Conditional);
      case Operator::Maximum:
        return repeating(node, "$0 > $1 ? $0 : $1", Level::Conditional);
      case Operator::Select:
        return {absl::StrCat(at_least(second, Level::Or), " ? ", at_least(first, Level::Or), " : ",
                             at_least(third, Level::Or)),
                Level::Conditional, texts_[first].is_wide || texts_[third].is_wide};
      case Operator::And:
        return infix(node, "&&", Level::And);
      case Operator::Or:
        return infix(node, "||", Level::Or);
      default:
        return infix(node, to_string(node.op), Level::Comparison);
    }
  }

  const Tree& tree_;
  Id root_;
  const Predicate& facts_;
  bool names_parts_;
  std::vector<int> uses_;
  std::vector<Text> texts_;
  std::vector<Expression> values_;
  std::set<std::string> variables_;
  std::set<Id> named_;
  std::string statements_;
};

}  // namespace

std::string to_c(const Formula& formula, const Predicate& facts) {
  return CPrinter(formula, facts, false).expression();
}

std::string to_c_function(const Formula& formula, std::string_view name, const Predicate& facts) {
  return CPrinter(formula, facts, true).function(c_identifier(std::string(name)));
}

}  // namespace quorem::symbolic
