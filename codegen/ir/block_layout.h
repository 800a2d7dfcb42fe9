#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "quorem/block_format.h"
#include "quorem/symbolic/index.h"

// The layout of each quantised block format, as data. All code that decodes a block is derived from
// it.

namespace quorem::codegen {

using symbolic::Index;

/// `count` bits of one byte of a block, from bit `shift` up. Where they lie depends on
/// `Layout::position`.
struct Bits {
  Index byte;
  Index shift;
  int count = 0;
};

/// A small integer that a block holds for each element.
struct Field {
  /// The field's bits, least significant first. A field with no parts is the constant 1.
  std::vector<Bits> parts;
  /// What is subtracted from the bits to give the value.
  int zero = 0;
  /// Whether the bits are in two's complement. Flipping the top one then leaves the value plus
  /// `zero`, as in any other field.
  bool is_signed = false;

  int width() const;
  /// What to xor the bits with before subtracting `zero`.
  int flipped_bits() const { return is_signed ? zero : 0; }
};

/// A scale or an offset: the block's float16 at `byte`, times an integer that each group of
/// elements has.
struct Coefficient {
  int byte = 0;
  Field multiplier;
  bool is_negated = false;
};

/// An element is `scale * quant + offset`.
struct Layout {
  std::string_view name;
  int size = 0;
  int bytes = 0;
  /// How many neighbouring elements share a scale and an offset.
  int group = 0;
  /// The variable that numbers a block's elements.
  Index position;
  Field quant;
  Coefficient scale;
  std::optional<Coefficient> offset;

  /// Whether `quantize` can write the format. It cannot choose the scales of several groups.
  bool is_writable() const { return group == size; }
  /// The value of one of the indices above for an element.
  int at(const Index& index, int element) const;
};

const Layout& layout_of(BlockFormat format);

/// The names of all the formats, for messages: `Q4_0, Q4_1 or Q5_0` if `conjunction` is `or`.
std::string list_formats(std::string_view conjunction);
/// The same for the formats that `quantize` can write.
std::string list_writable_formats(std::string_view conjunction);

}  // namespace quorem::codegen
