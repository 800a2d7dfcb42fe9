#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string_view>

namespace quorem::symbolic {

/// The tokens of index expressions, role patterns and equations, read on demand. It never throws:
/// each grammar words its own errors. Copy it to look ahead.
class Lexer {
 public:
  /// Patterns and equations add primes in names, and the no-break and ideographic spaces.
  enum class Alphabet : uint8_t { Python, Equations };

  /// `text` must outlive the lexer.
  Lexer(std::string_view text, Alphabet alphabet) : text_(text), alphabet_(alphabet) {}

  /// The byte at which the next token starts.
  size_t here();
  /// The byte after the last token that was taken.
  size_t last_end() const { return last_end_; }
  bool at_end() { return here() == text_.size(); }

  // Each returns the next token without taking it, or nothing if it is of another kind.

  /// Letters and digits in any order.
  std::string_view peek_word();
  std::string_view peek_name();
  /// Digits, perhaps with a fraction and an exponent.
  std::string_view peek_number();

  bool at_number() { return !peek_number().empty(); }
  bool at(std::string_view token);
  bool take(std::string_view token);
  /// The first of `tokens` that is next, or nothing.
  std::string_view take_one_of(std::initializer_list<std::string_view> tokens);
  /// Takes the token that a peek has just returned.
  std::string_view skip(std::string_view token);

 private:
  size_t blank_length(std::string_view text) const;

  std::string_view text_;
  Alphabet alphabet_;
  size_t next_ = 0;
  size_t last_end_ = 0;
};

}  // namespace quorem::symbolic
