#pragma once

#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/dtype.h"
#include "quorem/shape.h"

namespace quorem {
namespace detail {

inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, DType dtype) { text += to_string(dtype); }
inline void append(std::string& text, const Size& size) { text += to_string(size); }
inline void append(std::string& text, const Shape& shape) { text += symbolic::to_string(shape); }
inline void append(std::string& text, const std::vector<int>& axes) {
  append(text, Shape(axes.begin(), axes.end()));
}
void append(std::string& text, std::integral auto number) { text += std::to_string(number); }

}  // namespace detail

/// The parts of an error's text, joined.
template <class... Parts>
[[gnu::cold]] std::string message(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

}  // namespace quorem
