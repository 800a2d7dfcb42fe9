#include "symbolic/text/lexer.h"

#include <algorithm>

#include "absl/strings/ascii.h"

namespace quorem::symbolic {
namespace {

bool is_letter(char byte) {
  return absl::ascii_isalpha(byte) || byte == '_' || static_cast<unsigned char>(byte) >= 0x80;
}

size_t skip_digits(std::string_view text, size_t position) {
  return std::min(text.find_first_not_of("0123456789", position), text.size());
}

}  // namespace

size_t Lexer::blank_length(std::string_view text) const {
  for (const std::string_view blank : {"\u00a0", "\u3000"}) {
    if (alphabet_ == Alphabet::Equations && text.starts_with(blank)) return blank.size();
  }
  return !text.empty() && absl::ascii_isspace(text[0]) ? 1 : 0;
}

size_t Lexer::here() {
  while (const size_t length = blank_length(text_.substr(next_))) next_ += length;
  return next_;
}

std::string_view Lexer::peek_word() {
  const std::string_view text = text_.substr(here());
  size_t end = 0;
  for (; end < text.size() && blank_length(text.substr(end)) == 0; ++end) {
    const bool is_prime = alphabet_ == Alphabet::Equations && end > 0 && text[end] == '\'';
    if (!is_letter(text[end]) && !absl::ascii_isdigit(text[end]) && !is_prime) break;
  }
  return text.substr(0, end);
}

std::string_view Lexer::peek_name() { return at_number() ? "" : peek_word(); }

std::string_view Lexer::peek_number() {
  const std::string_view text = text_.substr(here());
  size_t end = skip_digits(text, 0);
  if (text.substr(end).starts_with('.') && !text.substr(end).starts_with("..")) {
    end = skip_digits(text, end + 1);
  }
  if (end == 0 || text.substr(0, end) == ".") return "";
  if (end + 1 < text.size() && absl::ascii_tolower(text[end]) == 'e') {
    const size_t digits = end + (text[end + 1] == '+' || text[end + 1] == '-' ? 2 : 1);
    if (skip_digits(text, digits) > digits) end = skip_digits(text, digits);
  }
  return text.substr(0, end);
}

bool Lexer::at(std::string_view token) {
  return text_.substr(here()).starts_with(token) && (!is_letter(token[0]) || peek_word() == token);
}

bool Lexer::take(std::string_view token) { return at(token) && !skip(token).empty(); }

std::string_view Lexer::take_one_of(std::initializer_list<std::string_view> tokens) {
  const auto* found = std::ranges::find_if(tokens, [&](std::string_view x) { return at(x); });
  return found == tokens.end() ? "" : skip(*found);
}

std::string_view Lexer::skip(std::string_view token) {
  last_end_ = next_ = here() + token.size();
  return token;
}

}  // namespace quorem::symbolic
