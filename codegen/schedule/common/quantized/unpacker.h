#pragma once

#include <map>
#include <span>
#include <vector>

#include "codegen/ir/block_layout.h"
#include "codegen/math/number.h"

namespace quorem::codegen {

/// Unpacks quantised weights in SIMD registers. It transposes one block from each of several rows,
/// a row to each 32-bit lane, so that a dot product needs no horizontal sum.
class Unpacker {
 public:
  /// `starts` are the blocks' addresses in `memory`, as many as a register has lanes: on a
  /// GPU, one.
  Unpacker(Builder& builder, const Layout& layout, int memory, std::vector<Index> starts,
           bool follows_block);

  /// Whether a block that has a predecessor is quicker to read by loads that start in that.
  static bool reaches_back(const Layout& layout, const Target& target);

  /// The quants of four neighbouring elements, each plus the field's zero, in the bytes of a lane.
  Number quants(int first);
  /// The float32 scale or offset of the group that holds `element`.
  Number coefficient(const Coefficient& coefficient, int element);

 private:
  /// A lane's four bytes, and the bit at which a wanted byte starts in them.
  struct Word {
    Number bits;
    int shift = 0;
  };

  Word word_with(int byte);
  /// `count` bytes of each of the rows, one after another.
  Value load_rows(std::span<const size_t> rows, int start, int count);
  void load_window(int start);
  void load_pair(int start);
  /// Whether the bit ranges of four elements that are `step` apart are this far apart.
  bool are_apart(const Bits& part, int first, int step, int bytes, int bits) const;
  /// The `count` bits from bit `shift` of `byte` up, with anything above them.
  Number bits_from(int byte, int shift, int count);
  /// The word of the block or of a table that has the byte at which an element's part starts.
  Word word_with(const Bits& part, int element);
  /// The number that parts of the block make for one element, with anything above it.
  Number number(std::span<const Bits> parts, int element);
  Number stored_float(const Coefficient& coefficient, int group);
  Number multiplier(const Field& field, int group);
  /// The codebook's entry for each byte of `codes`, plus the field's zero.
  Number look_up(const Field& field, Number codes);
  /// As `quants`, of any field, for elements that are `step` apart.
  Number four(const Field& field, int first, int step);
  /// One bit range of such a field, moved to bit `place` of each byte.
  Number four(const Bits& part, int place, int first, int step);

  Builder& builder_;
  const Layout& layout_;
  int memory_;
  std::vector<Index> starts_;
  /// The first byte that may be read.
  int earliest_;
  /// The four words of each window that has been loaded, by its first byte.
  std::map<int, std::vector<Number>> windows_;
};

/// One byte of each lane, minus `zero`, as a float32.
Number byte_value(Number word, int byte, int zero);

/// `value` in each byte of a lane.
constexpr uint64_t in_each_byte(int value) { return uint64_t{0x01010101} * value; }

}  // namespace quorem::codegen
