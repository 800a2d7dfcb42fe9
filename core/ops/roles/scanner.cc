#include "core/ops/roles/scanner.h"

#include <algorithm>
#include <charconv>

#include "quorem/symbolic/parse.h"

namespace quorem::roles {
namespace {

/// So that no text can take long, whatever it says.
constexpr size_t kLongestText = 1 << 20;

}  // namespace

std::string Text::point_at(size_t position, std::string_view reason) const {
  const size_t newline = position == 0 ? std::string::npos : characters.rfind('\n', position - 1);
  const size_t start = newline + 1;
  const std::string_view all = characters;
  const std::string_view line = all.substr(start, all.find('\n', start) - start);
  std::string heading = message(operation, ": ", reason, ",");
  if (line.size() != all.size()) {
    heading += message(" in line ", std::ranges::count(all.substr(0, start), '\n') + 1);
  }
  return symbolic::ParseError(line, position - start, heading).what();
}

Scanner::Scanner(const Text& text) : Lexer(text.characters, Alphabet::Equations), text_(text) {
  if (text.characters.size() > kLongestText) {
    text.fail(kLongestText, "the text is longer than the limit of ", kLongestText, " bytes");
  }
}

void Scanner::expect(std::string_view token) {
  if (!take(token)) fail("expected '", token, "'");
}

std::string Scanner::name() {
  if (peek_name().empty()) fail("expected a name");
  return std::string(skip(peek_name()));
}

std::string_view Scanner::number() {
  if (!at_number()) fail("expected a number");
  const size_t position = here();
  const std::string_view digits = skip(peek_number());
  if (here() == last_end() && !peek_name().empty()) {
    text_.fail(position, "a name cannot start with a digit");
  }
  return digits;
}

int64_t Scanner::integer() {
  const size_t position = here();
  const std::string_view digits = number();
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (end != digits.end()) text_.fail(position, "expected a whole number");
  if (error != std::errc()) text_.fail(position, "the number does not fit int64");
  return value;
}

void Scanner::limit(int depth) {
  using symbolic::kMaxNesting;
  if (depth > kMaxNesting) fail("this is nested more than ", kMaxNesting, " deep");
}

}  // namespace quorem::roles
