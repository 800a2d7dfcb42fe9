#include "core/ops/roles/scanner.h"

#include <algorithm>
#include <charconv>

#include "quorem/symbolic/parse.h"

namespace quorem::roles {
namespace {

/// So that no text can take long, whatever it says.
constexpr size_t kLongestText = 1 << 20;

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_letter(char byte) {
  const char lower = static_cast<char>(byte | 0x20);
  return byte == '_' || (lower >= 'a' && lower <= 'z') || static_cast<unsigned char>(byte) >= 0x80;
}

/// The bytes of the blank that `text` starts with: ASCII's, and the no-break and ideographic
/// spaces.
size_t blank_length(std::string_view text) {
  for (const std::string_view blank : {" ", "\t", "\n", "\r", "\f", "\v", "\u00a0", "\u3000"}) {
    if (text.starts_with(blank)) return blank.size();
  }
  return 0;
}

size_t skip_digits(std::string_view text, size_t position) {
  while (position < text.size() && is_digit(text[position])) ++position;
  return position;
}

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

Scanner::Scanner(const Text& text) : text_(text) {
  if (text.characters.size() > kLongestText) {
    text.fail(kLongestText, "the text is longer than the limit of ", kLongestText, " bytes");
  }
}

std::string_view Scanner::rest() {
  const std::string_view all = text_.characters;
  while (const size_t length = blank_length(all.substr(next_))) next_ += length;
  return all.substr(next_);
}

size_t Scanner::here() { return text_.characters.size() - rest().size(); }

std::string_view Scanner::peek_name() {
  const std::string_view text = rest();
  size_t end = 0;
  while (end < text.size() &&
         (is_letter(text[end]) || (end > 0 && (is_digit(text[end]) || text[end] == '\''))) &&
         blank_length(text.substr(end)) == 0) {
    ++end;
  }
  return text.substr(0, end);
}

bool Scanner::at_number() {
  const std::string_view text = rest();
  const size_t first = text.starts_with('.') ? 1 : 0;
  return first < text.size() && is_digit(text[first]);
}

bool Scanner::at(std::string_view token) {
  return is_letter(token.front()) ? peek_name() == token : rest().starts_with(token);
}

bool Scanner::take(std::string_view token) {
  if (!at(token)) return false;
  next_ += token.size();
  return true;
}

void Scanner::expect(std::string_view token) {
  if (!take(token)) fail("expected '", token, "'");
}

std::string Scanner::name() {
  const std::string_view word = peek_name();
  if (word.empty()) fail("expected a name");
  next_ += word.size();
  return std::string(word);
}

std::string_view Scanner::number() {
  if (!at_number()) fail("expected a number");
  const std::string_view text = rest();
  size_t end = skip_digits(text, 0);
  if (text.substr(end).starts_with('.') && !text.substr(end).starts_with("..")) {
    end = skip_digits(text, end + 1);
  }
  if (end + 1 < text.size() && (text[end] | 0x20) == 'e') {
    const size_t digits = end + (text[end + 1] == '+' || text[end + 1] == '-' ? 2 : 1);
    if (skip_digits(text, digits) > digits) end = skip_digits(text, digits);
  }
  if (end < text.size() && is_letter(text[end]) && blank_length(text.substr(end)) == 0) {
    fail("a name cannot start with a digit");
  }
  next_ += end;
  return text.substr(0, end);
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
  if (depth > kMostNesting) fail("this is nested more than ", kMostNesting, " deep");
}

}  // namespace quorem::roles
