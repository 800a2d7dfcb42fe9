#pragma once

#include <cstddef>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/symbolic/predicate.h"

namespace quorem::symbolic {

/// Text that is no expression. The message shows the place with a caret.
class ParseError : public std::invalid_argument {
 public:
  ParseError(std::string_view text, size_t byte, std::string_view reason);

  /// In characters from the start of the text, counted from zero.
  size_t position() const { return position_; }

 private:
  size_t position_;
};

/// How deep brackets, signs and chains of `*`, `//` and `%` may nest in a text.
inline constexpr int kMaxNesting = 200;

/// Reads Python syntax: integers, names, `+ - * // %`, `min`, `max`, `x if c else y`, comparisons,
/// `and`, `or`, `not`, `True` and `False`. A name stands for the variable of that name in
/// `variables`, or else for a variable with no bounds. A divisor may have any sign.
Expression parse(std::string_view text, std::span<const Index> variables = {});
Index parse_index(std::string_view text, std::span<const Index> variables = {});
Predicate parse_predicate(std::string_view text, std::span<const Index> variables = {});

/// A variable that may be any integer.
Index unbounded_variable(std::string_view name);

}  // namespace quorem::symbolic
