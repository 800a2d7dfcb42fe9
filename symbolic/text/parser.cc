#include <algorithm>
#include <charconv>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "quorem/symbolic/parse.h"
#include "symbolic/text/lexer.h"
#include "symbolic/text/precedence.h"
#include "symbolic/text/syntax.h"

namespace quorem::symbolic {
namespace {

using Form = Syntax::Form;

bool continues_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) == 0x80; }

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

class Parser {
 public:
  Parser(std::string_view text, bool is_printed)
      : text_(text), lexer_(text, Lexer::Alphabet::Python), is_printed_(is_printed) {}

  Syntax whole() {
    Syntax result = expression(0);
    if (!lexer_.at_end()) fail(lexer_.here(), "expected an operator or the end");
    return result;
  }

  Syntax operand(int depth) {
    limit(depth);
    const size_t start = lexer_.here();
    if (lexer_.take("-")) return make(Form::Negation, start, start, integer(operand(depth + 1)));
    if (lexer_.take("+")) return integer(operand(depth + 1));
    if (lexer_.take("(")) {
      Syntax inner = expression(depth + 1);
      expect(")");
      return inner;
    }
    if (lexer_.take("True")) return make(Form::All, start, start);
    if (lexer_.take("False")) return make(Form::Never, start, start);
    Syntax syntax = leaf();
    if ((syntax.name == "min" || syntax.name == "max") && (!is_printed_ || lexer_.at("("))) {
      return extremum(syntax.name == "min" ? Form::Minimum : Form::Maximum, start, depth + 1);
    }
    if (is_printed_ && syntax.form == Form::Name && lexer_.take(":=")) {
      append(syntax, integer(sum(depth + 1)));
    }
    return syntax;
  }

  Syntax join(Syntax left, const Infix& infix, int depth) {
    const auto [start, position, symbol, precedence] = infix;
    if (symbol == "/") fail(position, "division is written '//'");
    Syntax right = integer(sum(precedence == Infix::kSum ? depth : depth + 1, precedence + 1));
    left = integer(std::move(left));
    if (precedence == Infix::kSum) {
      if (left.form != Form::Sum || left.start != start) {
        left = make(Form::Sum, start, start, std::move(left));
      }
      if (symbol == "-") right = make(Form::Negation, position, position, std::move(right));
      append(left, std::move(right));
      return left;
    }
    const Form division = symbol == "%" ? Form::Remainder : Form::Quotient;
    // A chain nests to the left, so each operator deepens all that came before it.
    return shallow(make(symbol == "*" ? Form::Product : division, start, position, std::move(left),
                        std::move(right)));
  }

 private:
  [[noreturn]] void fail(size_t position, std::string_view reason) const {
    throw ParseError(text_, position, reason);
  }

  void expect(std::string_view token) {
    if (!lexer_.take(token)) fail(lexer_.here(), "expected '" + std::string(token) + "'");
  }

  void limit(int depth) {
    const int most = is_printed_ ? 2 * Index::kMaxDepth : kMaxNesting;
    if (depth > most) fail(lexer_.here(), absl::StrCat("nested more than ", most, " deep"));
  }

  static int height(const Syntax& syntax) {
    int deepest = 0;
    for (const Syntax& operand : syntax.operands) deepest = std::max(deepest, height(operand));
    return deepest + 1;
  }

  Syntax shallow(Syntax syntax) {
    // A bracket may hold a sum, a negation and a product, which count as one level.
    constexpr int kFormsInALevel = 3;
    limit(height(syntax) / kFormsInALevel);
    return syntax;
  }

  /// A node that ends with the last token taken.
  template <typename... Operands>
  Syntax make(Form form, size_t start, size_t position, Operands... operands) const {
    Syntax syntax{.form = form, .position = position, .start = start, .end = lexer_.last_end()};
    (append(syntax, std::move(operands)), ...);
    return syntax;
  }

  void append(Syntax& parent, Syntax operand) const {
    parent.operands.push_back(std::move(operand));
    parent.end = lexer_.last_end();
  }

  Syntax integer(Syntax syntax) const {
    if (syntax.is_condition()) fail(syntax.position, "expected an integer, not a condition");
    return syntax;
  }

  Syntax condition(Syntax syntax) const {
    if (!syntax.is_condition()) fail(syntax.position, "expected a condition, not an integer");
    return syntax;
  }

  Syntax expression(int depth) {
    const size_t start = lexer_.here();
    Syntax first = junction(Form::Any, depth);
    const size_t position = lexer_.here();
    if (!lexer_.take("if")) return first;
    Syntax test = condition(junction(Form::Any, depth));
    expect("else");
    Syntax last = expression(depth + 1);
    last = first.is_condition() ? condition(std::move(last)) : integer(std::move(last));
    return make(Form::Select, start, position, std::move(first), std::move(test), std::move(last));
  }

  /// Operands joined by `or` or by `and`.
  Syntax junction(Form form, int depth) {
    const std::string_view word = form == Form::Any ? "or" : "and";
    const auto next = [&] {
      return form == Form::Any ? junction(Form::All, depth) : negation(depth);
    };
    const size_t start = lexer_.here();
    Syntax first = next();
    if (!lexer_.at(word)) return first;
    const size_t position = first.position;
    Syntax joined = make(form, start, position, condition(std::move(first)));
    while (lexer_.take(word)) append(joined, condition(next()));
    return joined;
  }

  Syntax negation(int depth) {
    limit(depth);
    const size_t start = lexer_.here();
    if (is_printed_ || !lexer_.take("not")) return comparison(depth);
    return make(Form::Not, start, start, condition(negation(depth + 1)));
  }

  Syntax comparison(int depth) {
    const size_t start = lexer_.here();
    Syntax left = sum(depth);
    Syntax all = make(Form::All, start, left.position);
    while (true) {
      const size_t position = lexer_.here();
      const std::string_view relation = lexer_.take_one_of({"<=", ">=", "==", "!=", "<", ">"});
      if (relation.empty()) return all.operands.empty() ? std::move(left) : std::move(all);
      const Form inequality = relation.ends_with('=') ? Form::LessEqual : Form::Less;
      const Form form = relation == "=="   ? Form::Equal
                        : relation == "!=" ? Form::NotEqual
                                           : inequality;
      Syntax right = integer(sum(depth));
      append(all, make(form, start, position, integer(std::move(left)), right));
      if (relation.starts_with('>')) std::ranges::reverse(all.operands.back().operands);
      left = std::move(right);
    }
  }

  Syntax sum(int depth, int least = Infix::kSum) {
    return read_arithmetic<Syntax>(*this, lexer_, depth, least);
  }

  Syntax extremum(Form form, size_t start, int depth) {
    expect("(");
    Syntax result = integer(expression(depth));
    expect(",");
    do {
      result = shallow(make(form, start, start, std::move(result), integer(expression(depth))));
    } while (lexer_.take(","));
    expect(")");
    result.end = lexer_.last_end();
    return result;
  }

  Syntax leaf() {
    const size_t start = lexer_.here();
    const std::string_view token = lexer_.skip(lexer_.peek_word());
    const bool is_keyword = token == "or" || token == "not" || token == "if" || token == "else";
    if (token.empty() || token == "and" || (is_keyword && !is_printed_)) {
      fail(start, "expected a number, a name or '('");
    }
    Syntax syntax = make(Form::Name, start, start);
    if (absl::ascii_isdigit(token[0])) {
      syntax.form = Form::Number;
      const auto [end, error] = std::from_chars(token.begin(), token.end(), syntax.number);
      if (end != token.end()) fail(start, "expected a whole number");
      if (error != std::errc()) fail(start, "the number does not fit 64 bits");
    } else {
      syntax.name = token;
    }
    return syntax;
  }

  std::string_view text_;
  Lexer lexer_;
  bool is_printed_;
};

}  // namespace

ParseError::ParseError(std::string_view text, size_t byte, std::string_view reason)
    : std::invalid_argument(point_at(text, byte, reason)),
      position_(count_characters(text.substr(0, byte))) {}

Syntax parse_syntax(std::string_view text) { return Parser(text, false).whole(); }

Syntax parse_printed(std::string_view text) { return Parser(text, true).whole(); }

}  // namespace quorem::symbolic
