#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace quorem::files {

/// A value of a JSON text, or the start of one that holds others.
struct JsonValue {
  enum class Kind { Object, Array, String, Count, Null, Other };

  Kind kind;
  /// The keys that lead to it. That of an array's element is empty.
  std::span<const std::string> path;
  std::string_view string;
  /// A whole number that is not negative.
  uint64_t count = 0;
};

/// Visits the values in order, and builds no tree. Throws FormatError about `subject` if the text
/// is not JSON or repeats a key.
void walk_json(std::string_view subject, std::string_view text,
               const std::function<void(const JsonValue&)>& visit);

/// With its quotes. Throws FormatError unless it is UTF-8.
std::string json_string(const std::string& text);

}  // namespace quorem::files
