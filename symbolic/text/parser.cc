#include <algorithm>
#include <charconv>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "quorem/symbolic/parse.h"
#include "symbolic/text/syntax.h"

namespace quorem::symbolic {
namespace {

using Form = Syntax::Form;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

bool is_word(char byte) {
  return absl::ascii_isalnum(byte) || byte == '_' || static_cast<unsigned char>(byte) >= 0x80;
}

size_t count_characters(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

std::string point_at(std::string_view text, size_t byte, std::string_view reason) {
  constexpr size_t kContext = 40;
  size_t start = byte - std::min(byte, kContext);
  size_t stop = std::min(text.size(), byte + kContext);
  while (start < byte && continues_character(text[start])) ++start;
  while (stop < text.size() && continues_character(text[stop])) ++stop;
  std::string excerpt(text.substr(start, stop - start));
  std::ranges::replace_if(excerpt, absl::ascii_iscntrl, ' ');
  return absl::StrCat(std::string(reason), " at column ",
                      count_characters(text.substr(0, byte)) + 1, "\n  ", excerpt, "\n  ",
                      std::string(count_characters(text.substr(start, byte - start)), ' '), "^");
}

template <typename... Operands>
Syntax make(Form form, size_t position, Operands... operands) {
  Syntax syntax{.form = form, .position = position};
  (syntax.operands.push_back(std::move(operands)), ...);
  return syntax;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Syntax whole() {
    Syntax result = conjunction(0);
    if (here() != text_.size()) fail(here(), "expected an operator or the end");
    return result;
  }

 private:
  [[noreturn]] void fail(size_t position, std::string_view reason) const {
    throw ParseError(text_, position, reason);
  }

  /// The start of the next token.
  size_t here() {
    while (next_ < text_.size() && absl::ascii_isspace(text_[next_])) ++next_;
    return next_;
  }

  std::string_view word() {
    const std::string_view rest = text_.substr(here());
    return rest.substr(0, std::ranges::find_if_not(rest, is_word) - rest.begin());
  }

  bool take(std::string_view token) {
    const bool found =
        is_word(token[0]) ? word() == token : text_.substr(here()).starts_with(token);
    if (found) next_ += token.size();
    return found;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(here(), "expected '" + std::string(token) + "'");
  }

  void limit(int depth) {
    if (depth > kMaxNesting) fail(here(), absl::StrCat("nested more than ", kMaxNesting, " deep"));
  }

  Syntax integer(Syntax syntax) const {
    if (syntax.is_condition()) fail(syntax.position, "expected an integer, not a condition");
    return syntax;
  }

  Syntax condition(Syntax syntax) const {
    if (!syntax.is_condition()) fail(syntax.position, "expected a condition, not an integer");
    return syntax;
  }

  Syntax conjunction(int depth) {
    Syntax first = comparison(depth);
    if (word() != "and") return first;
    const size_t start = first.position;
    Syntax all = make(Form::All, start, condition(std::move(first)));
    while (take("and")) all.operands.push_back(condition(comparison(depth)));
    return all;
  }

  Syntax comparison(int depth) {
    Syntax left = sum(depth);
    Syntax all = make(Form::All, left.position);
    while (true) {
      const size_t position = here();
      if (take("!=") || take("or") || take("not")) {
        fail(position, "a condition must be comparisons by < <= > >= ==, joined by 'and'");
      }
      const bool swapped = text_.substr(position).starts_with('>');
      Form form = Form::Less;
      if (take("<=") || take(">=")) {
        form = Form::LessEqual;
      } else if (take("==")) {
        form = Form::Equal;
      } else if (!take("<") && !take(">")) {
        return all.operands.empty() ? std::move(left) : std::move(all);
      }
      Syntax right = integer(sum(depth));
      all.operands.push_back(make(form, position, integer(std::move(left)), right));
      if (swapped) std::ranges::reverse(all.operands.back().operands);
      left = std::move(right);
    }
  }

  Syntax sum(int depth) {
    Syntax total = make(Form::Sum, here());
    total.operands.push_back(product(depth));
    while (true) {
      const size_t position = here();
      if (take("+")) {
        total.operands.push_back(integer(product(depth)));
      } else if (take("-")) {
        total.operands.push_back(make(Form::Negation, position, integer(product(depth))));
      } else {
        break;
      }
    }
    if (total.operands.size() == 1) return std::move(total.operands[0]);
    total.operands[0] = integer(std::move(total.operands[0]));
    return total;
  }

  std::optional<Form> take_product_operator() {
    if (take("*")) return Form::Product;
    if (take("//")) return Form::Quotient;
    if (take("%")) return Form::Remainder;
    if (take("/")) fail(next_ - 1, "division is written '//'");
    return std::nullopt;
  }

  Syntax product(int depth) {
    Syntax left = signed_operand(depth);
    while (true) {
      const size_t position = here();
      const std::optional<Form> form = take_product_operator();
      if (!form) return left;
      // A chain nests to the left, so it deepens all that it has read so far.
      Syntax right = integer(signed_operand(depth + 1));
      left = make(*form, position, integer(std::move(left)), std::move(right));
      limit(height(left) / kFormsInALevel);
    }
  }

  /// A bracket may hold a sum, a negation and a product, which count as one level.
  static constexpr int kFormsInALevel = 3;

  static int height(const Syntax& syntax) {
    int deepest = 0;
    for (const Syntax& operand : syntax.operands) deepest = std::max(deepest, height(operand));
    return deepest + 1;
  }

  Syntax signed_operand(int depth) {
    limit(depth);
    const size_t position = here();
    if (take("-")) return make(Form::Negation, position, integer(signed_operand(depth + 1)));
    if (take("+")) return integer(signed_operand(depth + 1));
    if (take("(")) {
      Syntax inner = conjunction(depth + 1);
      expect(")");
      return inner;
    }
    if (take("True")) return make(Form::All, position);
    if (take("False")) return make(Form::Never, position);
    if (take("min")) return extremum(Form::Minimum, position, depth);
    if (take("max")) return extremum(Form::Maximum, position, depth);
    return leaf();
  }

  Syntax extremum(Form form, size_t position, int depth) {
    expect("(");
    Syntax result = integer(sum(++depth));
    expect(",");
    do {
      result = make(form, position, std::move(result), integer(sum(depth)));
      limit(height(result) / kFormsInALevel);
    } while (take(","));
    expect(")");
    return result;
  }

  Syntax leaf() {
    const std::string_view token = word();
    if (token.empty() || token == "and" || token == "or" || token == "not") {
      fail(here(), "expected a number, a name or '('");
    }
    Syntax syntax = make(Form::Name, here());
    if (absl::ascii_isdigit(token[0])) {
      syntax.form = Form::Number;
      const auto [end, error] = std::from_chars(token.begin(), token.end(), syntax.number);
      if (end != token.end()) fail(here(), "expected a whole number");
      if (error != std::errc()) fail(here(), "the number does not fit 64 bits");
    } else {
      syntax.name = token;
    }
    next_ += token.size();
    return syntax;
  }

  std::string_view text_;
  size_t next_ = 0;
};

}  // namespace

ParseError::ParseError(std::string_view text, size_t byte, std::string_view reason)
    : std::invalid_argument(point_at(text, byte, reason)),
      position_(count_characters(text.substr(0, byte))) {}

Syntax parse_syntax(std::string_view text) { return Parser(text).whole(); }

}  // namespace quorem::symbolic
