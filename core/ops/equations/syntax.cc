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
constexpr size_t kMostStatements = 128;

std::optional<Scalar> named_number(std::string_view word) {
  if (word == "True" || word == "False") return word == "True";
  if (word == "inf") return std::numeric_limits<double>::infinity();
  if (word == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

class Parser {
 public:
  explicit Parser(const Text& text) : text_(text), scanner_(text) {}

  std::vector<Equation> statements() {
    std::vector<Equation> all;
    do {
      if (all.size() == kMostStatements)
        scanner_.fail("there are more than ", kMostStatements, " statements");
      all.push_back(equation());
    } while (scanner_.take(";") && !scanner_.at_end());
    if (!scanner_.at_end()) scanner_.fail("expected an operator, 'where', ';' or the end");
    return all;
  }

  Equation equation() {
    roles::Scanner ahead = scanner_;
    if (ahead.take("let") && !ahead.peek_name().empty()) scanner_.expect("let");
    Syntax left = begin(Form::Access);
    left.name = scanner_.name();
    may_have_range_ = true;
    left_ = &left;
    if (scanner_.take("[")) read_list(left, "]", 1);
    may_have_range_ = false;
    if (scanner_.at("==")) scanner_.fail("expected '=', not '=='");
    scanner_.expect("=");
    Syntax right = guarded(0);
    left_ = nullptr;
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
      syntax.name = scanner_.take_one_of({"<=", ">=", "==", "!=", "<", ">"});
      if (!syntax.name.empty()) {
        syntax.form = Form::Relation;
        add(syntax, sum(depth + 1));
      }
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
    if (operand.form == Form::Range && parent.form != Form::Access) {
      text_.fail(operand.position, "a range stands alone as an index");
    }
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
      std::vector<Binding> bindings;
      do {
        if (at_binding()) {
          bindings.push_back(binding(depth));
        } else {
          add(all, comparison(depth));
        }
      } while (scanner_.take("and"));
      const bool guards = !all.operands.empty();
      add(where, std::move(value));
      add(where, std::move(all));
      if (guards && scanner_.take("else")) add(where, sum(depth));
      for (auto each = bindings.rbegin(); each != bindings.rend(); ++each) {
        bind(*each, where);
        if (left_->mentions(each->name.name)) bind(*each, *left_);
      }
      value = guards ? std::move(where) : std::move(where.operands.front());
    }
    return value;
  }

  /// `name = index`, after a `where`.
  struct Binding {
    Syntax name;
    Syntax index;
  };

  bool at_binding() const {
    roles::Scanner ahead = scanner_;
    if (ahead.peek_name().empty()) return false;
    ahead.name();
    return ahead.at("=") && !ahead.at("==");
  }

  /// A coordinate of the left may be bound only for the whole statement, and to new coordinates.
  Binding binding(int depth) {
    Binding made{.name = begin(Form::Name)};
    const std::string& name = made.name.name = scanner_.name();
    scanner_.expect("=");
    made.index = sum(depth);
    bool is_new = false;
    made.index.for_each([&](const Syntax& part) {
      is_new |= part.form == Form::Name && !left_->mentions(part.name);
    });
    if (made.index.mentions(name) || std::ranges::count(reduced_, name) != 0 ||
        (left_->mentions(name) && (depth > 0 || !is_new))) {
      text_.fail(made.name.position, name,
                 " is in use, so it cannot be bound; compare it with '=='");
    }
    return made;
  }

  void bind(const Binding& bound, Syntax& syntax) {
    int uses = 0;
    int size = 0;
    syntax.for_each([&](const Syntax& part) {
      uses += part.form == Form::Name && part.name == bound.name.name ? 1 : 0;
    });
    if (uses == 0 && !left_->mentions(bound.name.name)) {
      text_.fail(bound.name.position, bound.name.name, " is bound, but not used");
    }
    bound.index.for_each([&](const Syntax& /*part*/) { ++size; });
    parts_ += uses * size;
    if (parts_ > kMostParts) scanner_.fail("the equation has more than ", kMostParts, " parts");
    replace(syntax, bound.name.name, bound.index);
    scanner_.limit(syntax.height);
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
      const size_t outer = reduced_.size();
      for (const Syntax& name : syntax.operands) reduced_.push_back(name.name);
      add(syntax, guarded(depth));
      reduced_.resize(outer);
      scanner_.expect(")");
    } else if (may_have_range_ && scanner_.take(":")) {
      add(syntax, operand(depth));
    } else if (may_have_range_ && scanner_.take("in")) {
      syntax.form = Form::Range;
      may_have_range_ = false;
      add(syntax, sum(depth));
      scanner_.expect("..");
      add(syntax, sum(depth));
      may_have_range_ = true;
    }
  }

  void refuse_ranges(const Syntax& access) const {
    access.for_each([this](const Syntax& part) {
      if (part.form == Form::Range || (part.form == Form::Name && !part.operands.empty())) {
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
  /// The left of the statement, and the coordinates of the enclosing reductions.
  Syntax* left_ = nullptr;
  std::vector<std::string> reduced_;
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

void replace(Syntax& syntax, const std::string& name, const Syntax& replacement) {
  if (syntax.form == Form::Name && syntax.name == name && syntax.operands.empty()) {
    const size_t position = syntax.position;
    syntax = replacement;
    syntax.position = position;
    return;
  }
  for (Syntax& operand : syntax.operands) {
    replace(operand, name, replacement);
    syntax.height = std::max(syntax.height, operand.height + 1);
  }
}

bool is_reserved(std::string_view word) {
  return word == "where" || word == "else" || word == "and" || named_number(word).has_value();
}

std::vector<Equation> parse(const Text& text) { return Parser(text).statements(); }

}  // namespace quorem::equations
