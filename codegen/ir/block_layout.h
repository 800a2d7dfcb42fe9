#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/tables.h"
#include "quorem/block_format.h"
#include "quorem/symbolic/index.h"

// The layout of each quantised block format, as data. All code that decodes a block is derived from
// it.

namespace quorem::codegen {

using symbolic::Index;

/// `count` bits of a block, from bit `shift` of `byte` up. They may run on into the next byte.
/// Where they lie depends on `Layout::position`.
struct Bits {
  Index byte;
  Index shift;
  int count = 0;
  /// If it has one, the bits come instead from the word of this table that `entry` numbers.
  std::optional<Table> table;
  std::vector<Bits> entry;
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
  /// If not empty, 16 bytes. The parts then number one of them, and its bits are the field's.
  std::vector<uint8_t> codebook;

  int width() const;
  /// Entries `4 * word` to `4 * word + 3` of the codebook, from the least significant byte up.
  uint32_t codebook_word(int word) const;
  /// What to xor the bits with before subtracting `zero`.
  int flipped_bits() const { return is_signed ? zero : 0; }
};

/// A scale or an offset: `float * factor * (multiplier + bias)`. The float is the block's, at
/// `byte`, and each group of elements has a multiplier.
struct Coefficient {
  /// The two floats of one byte count as half their value, since their quants count as twice
  /// theirs.
  enum class Float : uint8_t {
    Half,
    /// A float16 whose nibbles are the top ones of four 16-bit words.
    SplitHalf,
    /// 2 to the power of the byte less 127.
    E8M0,
    /// Its sign is ignored, and 0x7f is zero. Each group has its own, one after another.
    E4M3,
  };

  int byte = 0;
  Field multiplier;
  float factor = 1;
  float bias = 0;
  Float type = Float::Half;

  /// The bits of the float, least significant first, for the group of that number.
  std::vector<Bits> float_bits(const Index& group) const;
};

/// An element is `scale * quant + offset`.
struct Layout {
  std::string_view name;
  int size = 0;
  int bytes = 0;
  /// How many neighbouring elements share a scale and an offset: at most 32, even if more do.
  int group = 0;
  /// The variable that numbers a block's elements.
  Index position;
  Field quant;
  Coefficient scale;
  std::optional<Coefficient> offset;

  /// Whether `quantize` can write the format. It cannot choose the scales of several groups, nor
  /// search a codebook.
  bool is_writable() const { return group == size && quant.codebook.empty(); }
  /// The value of one of the indices above for an element.
  int at(const Index& index, int element) const;
};

const Layout& layout_of(BlockFormat format);

/// The names of all the formats, for messages: `Q4_0, Q4_1 or Q5_0` if `conjunction` is `or`.
std::string list_formats(std::string_view conjunction);
/// The same for the formats that `quantize` can write.
std::string list_writable_formats(std::string_view conjunction);

}  // namespace quorem::codegen
