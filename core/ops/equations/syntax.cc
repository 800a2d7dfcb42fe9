#include "core/ops/equations/syntax.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <utility>

#include "symbolic/text/precedence.h"

namespace quorem::equations {
namespace {

using Form = Syntax::Form;
using symbolic::Infix;

/// No equation needs more, and the work of lowering one grows faster than its length.
constexpr int kMostParts = 20000;

std::optional<Scalar> named_number(std::string_view word) {
  if (word == "True" || word == "False") return word == "True";
  if (word == "inf") return std::numeric_limits<double>::infinity();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(const Text& text) : text_(text), scanner_(text) {}

  Equation equation() {
    roles::Scanner ahead = scanner_;
    if (ahead.take("let") && !ahead.peek_name().empty()) scanner_.expect("let");
    Syntax left = begin(Form::Access);
    left.name = scanner_.name();
    may_have_range_ = true;
    if (scanner_.take("[")) read_list(left, "]", 1);
    may_have_range_ = false;
    if (scanner_.at("==")) scanner_.fail("expected '=', not '=='");
    scanner_.expect("=");
    Syntax right = guarded(0);
    if (!scanner_.at_end()) scanner_.fail("expected an operator, 'where' or the end");
    return {std::move(left), std::move(right)};
  }

  Syntax operand(int depth) {
    scanner_.limit(depth);
    Syntax syntax = begin(Form::Number);
    if (scanner_.take("-")) {
      syntax.form = Form::Negation;
      add(syntax, operand(depth + 1));
    } else if (scanner_.take("(")) {
      syntax.form = Form::Brackets;
      add(syntax, guarded(depth + 1));
      scanner_.expect(")");
    } else if (scanner_.at_number()) {
      syntax.number = number();
    } else if (const std::optional<Scalar> value = named_number(scanner_.peek_name())) {
      scanner_.name();
      syntax.number = *value;
    } else if (scanner_.peek_name().empty() || is_reserved(scanner_.peek_name())) {
      scanner_.fail("expected a number, a name or '('");
    } else {
      read_named(syntax, depth + 1);
    }
    return syntax;
  }

  Syntax join(Syntax left, const Infix& infix, int depth) {
    Syntax binary{
        .form = Form::Binary, .position = infix.position, .name = std::string(infix.symbol)};
    add(binary, std::move(left));
    add(binary, sum(depth, infix.precedence + 1));
    return binary;
  }

 private:
  Syntax begin(Form form) {
    if (++parts_ > kMostParts) scanner_.fail("the equation has more than ", kMostParts, " parts");
    return {.form = form, .position = scanner_.here()};
  }

  void add(Syntax& parent, Syntax operand) {
    parent.height = std::max(parent.height, operand.height + 1);
    scanner_.limit(parent.height);
    parent.operands.push_back(std::move(operand));
  }

  void read_list(Syntax& parent, std::string_view closing, int depth) {
    while (!scanner_.take(closing)) {
      add(parent, parent.form == Form::Call ? guarded(depth) : sum(depth));
      if (!scanner_.take(",") && !scanner_.at(closing))
        scanner_.fail("expected ',' or '", closing, "'");
    }
  }

  Syntax guarded(int depth) {
    Syntax value = sum(depth);
    while (scanner_.at("where")) {
      Syntax where = begin(Form::Where);
      scanner_.expect("where");
      Syntax all = begin(Form::All);
      do {
        add(all, comparison(depth));
      } while (scanner_.take("and"));
      add(where, std::move(value));
      add(where, std::move(all));
      if (scanner_.take("else")) add(where, sum(depth));
      value = std::move(where);
    }
    return value;
  }

  Syntax comparison(int depth) {
    Syntax chain = begin(Form::Comparison);
    std::string_view relation;
    do {
      add(chain, sum(depth));
      relation = scanner_.take_one_of({"<=", ">=", "==", "<", ">"});
      if (!relation.empty()) chain.relations.push_back(relation);
    } while (!relation.empty());
    const Syntax& first = chain.operands.front();
    const bool is_truth =
        first.form == Form::Number && std::holds_alternative<bool>(first.number.value());
    if (chain.relations.empty() && !is_truth) scanner_.fail("expected <, <=, >, >= or ==");
    return chain;
  }

  Syntax sum(int depth, int least = Infix::kSum) {
    return symbolic::read_arithmetic<Syntax>(*this, scanner_, depth, least);
  }

  void read_named(Syntax& syntax, int depth) {
    syntax.form = Form::Name;
    syntax.name = scanner_.name();
    if (scanner_.take("(")) {
      syntax.form = Form::Call;
      read_list(syntax, ")", depth);
    } else if (scanner_.take("[")) {
      syntax.form = Form::Access;
      const bool outside = std::exchange(may_have_range_, true);
      read_list(syntax, "]", depth);
      may_have_range_ = outside;
      if (!scanner_.take("(")) return refuse_ranges(syntax);
      syntax.form = Form::Reduction;
      add(syntax, guarded(depth));
      scanner_.expect(")");
    } else if (may_have_range_ && scanner_.take(":")) {
      add(syntax, operand(depth));
    }
  }

  void refuse_ranges(const Syntax& access) const {
    access.for_each([this](const Syntax& part) {
      if (part.form == Form::Name && !part.operands.empty()) {
        text_.fail(part.position, "a range belongs on the left, or in the brackets of a reduction");
      }
    });
  }

  Scalar number() {
    const size_t position = scanner_.here();
    const std::string_view digits = scanner_.number();
    const auto read = [&](auto value) -> Scalar {
      if (std::from_chars(digits.begin(), digits.end(), value).ec != std::errc()) {
        text_.fail(position, "the number is out of range");
      }
      return value;
    };
    return digits.find_first_of(".eE") == std::string_view::npos ? read(uint64_t{}) : read(0.0);
  }

  const Text& text_;
  roles::Scanner scanner_;
  bool may_have_range_ = false;
  int parts_ = 0;
};

}  // namespace

bool Syntax::mentions(std::string_view word) const {
  return (form == Form::Name && name == word) ||
         std::ranges::any_of(operands, [word](const Syntax& part) { return part.mentions(word); });
}

bool same_text(const Syntax& first, const Syntax& second) {
  return first.form == second.form && first.name == second.name &&
         first.number.value() == second.number.value() &&
         std::ranges::equal(first.operands, second.operands, same_text);
}

std::vector<const Syntax*> factors_of(const Syntax& product) {
  if (!product.is_operator("*")) return {&product};
  std::vector<const Syntax*> factors = factors_of(product.operands[0]);
  factors.push_back(&product.operands[1]);
  return factors;
}

bool is_reserved(std::string_view word) {
  return word == "where" || word == "else" || word == "and" || named_number(word).has_value();
}

Equation parse(const Text& text) { return Parser(text).equation(); }

}  // namespace quorem::equations
