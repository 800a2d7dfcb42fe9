#include "viz/expression.h"

#include <algorithm>
#include <string_view>

#include "absl/hash/hash.h"
#include "quorem/symbolic/parse.h"
#include "symbolic/text/syntax.h"

namespace quorem::viz {
namespace {

using symbolic::Syntax;
using Form = Syntax::Form;

class Converter {
 public:
  explicit Converter(std::string_view text) : text_(text) {
    for (const char byte : text) columns_.push_back(columns_.back() + ((byte & 0xc0) != 0x80));
  }

  ParsedExpression whole() const {
    try {
      return convert(symbolic::parse_printed(text_));
    } catch (const symbolic::ParseError&) {
      return leaf(0, text_.size());
    }
  }

 private:
  ParsedExpression node(std::string operation, std::vector<ParsedExpression> operands, size_t start,
                        size_t end) const {
    ParsedExpression made{.operation = std::move(operation),
                          .operands = std::move(operands),
                          .span = {columns_[start], columns_[end]}};
    std::vector<std::pair<bool, size_t>> parts;
    parts.reserve(made.operands.size());
    for (const ParsedExpression& x : made.operands) parts.emplace_back(x.is_subtracted, x.hash);
    if (made.is_commutative()) std::ranges::sort(parts);
    made.hash = absl::HashOf(made.operation, parts);
    return made;
  }

  ParsedExpression leaf(size_t start, size_t end) const {
    return node(std::string(text_.substr(start, end - start)), {}, start, end);
  }

  /// Restores `a <= b < c`, which the parser holds as `a <= b and b < c`, with `>` turned round.
  ParsedExpression comparisons(const Syntax& chain) const {
    std::string symbols;
    std::vector<ParsedExpression> operands;
    for (const Syntax& link : chain.operands) {
      const bool is_turned = text_[link.position] == '>';
      if (operands.empty()) operands.push_back(convert(link.operands[is_turned ? 1 : 0]));
      operands.push_back(convert(link.operands[is_turned ? 0 : 1]));
      if (!symbols.empty()) symbols += ' ';
      symbols += text_.substr(link.position, link.form == Form::Less ? 1 : 2);
    }
    return node(symbols, std::move(operands), chain.start, chain.end);
  }

  ParsedExpression convert(const Syntax& syntax) const {
    static const auto& kOperations = *new std::unordered_map<Form, std::string>{
        {Form::Name, ":="},     {Form::Negation, "-"},  {Form::Sum, "+"},
        {Form::Product, "*"},   {Form::Quotient, "//"}, {Form::Remainder, "%"},
        {Form::Minimum, "min"}, {Form::Maximum, "max"}, {Form::All, "and"},
        {Form::Any, "or"},      {Form::Select, "if"}};
    if (syntax.operands.empty()) return leaf(syntax.start, syntax.end);
    if (syntax.operands[0].is_comparison()) return comparisons(syntax);
    std::vector<ParsedExpression> operands;
    if (syntax.form == Form::Name) {
      operands.push_back(leaf(syntax.start, syntax.start + syntax.name.size()));
    }
    for (const Syntax& operand : syntax.operands) {
      const bool is_subtracted =
          syntax.form == Form::Sum && operand.form == Form::Negation && !operands.empty();
      operands.push_back(convert(is_subtracted ? operand.operands[0] : operand));
      operands.back().is_subtracted = is_subtracted;
    }
    return node(kOperations.at(syntax.form), std::move(operands), syntax.start, syntax.end);
  }

  std::string_view text_;
  /// For each byte, the number of characters before it.
  std::vector<int> columns_ = {0};
};

}  // namespace

const ParsedExpression& ExpressionCache::parse(const std::string& text) {
  const auto [entry, is_new] = parsed_.try_emplace(text);
  if (is_new) entry->second = Converter(text).whole();
  return entry->second;
}

std::vector<const ParsedExpression*> ExpressionCache::parse(const std::vector<std::string>& texts) {
  std::vector<const ParsedExpression*> all;
  all.reserve(texts.size());
  for (const std::string& text : texts) all.push_back(&parse(text));
  return all;
}

}  // namespace quorem::viz
