#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/ir/message.h"
#include "quorem/errors.h"

namespace quorem::roles {

/// How deep brackets, signs and chains of operators may nest in a pattern or an equation.
inline constexpr int kMostNesting = 200;

/// A user's text, and the op that was given it.
struct Text {
  std::string operation;
  std::string characters;

  /// The reason, and under it the text with a caret at a byte.
  std::string point_at(size_t position, std::string_view reason) const;

  template <class Error = RoleError, class... Parts>
  [[noreturn]] void fail(size_t position, const Parts&... reason) const {
    throw Error(point_at(position, message(reason...)));
  }
};

/// Reads the tokens of patterns and equations, with any spacing between them.
class Scanner {
 public:
  explicit Scanner(const Text& text);

  /// The byte at which the next token starts.
  size_t here();
  bool at_end() { return here() == text_.characters.size(); }
  /// The next token if it is a name, without taking it.
  std::string_view peek_name();
  bool at_number();
  bool at(std::string_view token);
  bool take(std::string_view token);
  void expect(std::string_view token);
  std::string name();
  /// Digits, perhaps with a fraction and an exponent.
  std::string_view number();
  int64_t integer();
  void limit(int depth);

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... reason) {
    text_.fail(here(), reason...);
  }

 private:
  std::string_view rest();

  const Text& text_;
  size_t next_ = 0;
};

}  // namespace quorem::roles
