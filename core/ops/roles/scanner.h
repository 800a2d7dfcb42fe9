#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/ir/message.h"
#include "quorem/errors.h"
#include "symbolic/text/lexer.h"

namespace quorem::roles {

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

/// The lexer of patterns and equations, with the reads that throw RoleError.
class Scanner : public symbolic::Lexer {
 public:
  explicit Scanner(const Text& text);

  void expect(std::string_view token);
  std::string name();
  std::string_view number();
  int64_t integer();
  void limit(int depth);

  template <class... Parts>
  [[noreturn]] void fail(const Parts&... reason) {
    text_.fail(here(), reason...);
  }

 private:
  const Text& text_;
};

}  // namespace quorem::roles
