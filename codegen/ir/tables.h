#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace quorem::codegen {

/// The constant tables of 32-bit words that kernels can index. All serve block formats.
///
/// Most give a small value to each of eight neighbouring elements: that of element `k` is at bit
/// `8 * (k % 4) + 4 * (k / 4)`, so that one mask leaves four of them in four bytes.
enum class Table : uint8_t {
  // The grids of the IQ formats: the levels of the coordinates of each point.
  Iq1,
  Iq2Xxs,
  Iq2Xs,
  Iq2S,
  Iq3Xxs,
  Iq3S,
  /// Seven sign bits, and an eighth that gives them even parity.
  Signs,
  /// The first five digits in base 3 of a byte over 256, in two bits each.
  Trits,
};

/// Their number is a power of two.
std::span<const uint32_t> words_of(Table table);

/// A C identifier.
std::string_view to_string(Table table);

}  // namespace quorem::codegen
