#pragma once

#include <cstdint>

namespace quorem {

enum class Notation : uint8_t {
  /// Scientific if a magnitude reaches 1e8, or one that is not zero is below 1e-4.
  Automatic,
  /// Scientific only if a magnitude reaches 1e8, so that tiny values show as zero.
  SuppressSmall,
  Fixed,
  Scientific,
};

/// How `to_string` shows a tensor.
struct PrintOptions {
  /// The most digits after the point. Fewer are shown if they give every element exactly.
  int64_t precision = 4;
  /// A tensor with more elements shows only `edgeitems` at each end of its long axes.
  int64_t threshold = 1000;
  int64_t edgeitems = 3;
  /// A row wraps at this many characters.
  int64_t linewidth = 80;
  Notation notation = Notation::Automatic;
};

/// For the whole process. Throws std::invalid_argument for a negative number.
void set_printoptions(const PrintOptions& options);
PrintOptions get_printoptions();

}  // namespace quorem
