#include "codegen/schedule/quantized/unpacker.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "codegen/arithmetic/arithmetic.h"

namespace quorem::codegen {
namespace {

/// Every machine shuffles cheaply within this many bytes, which are four words.
constexpr int kWindowBytes = 16;

Value concatenate(Builder& builder, std::span<const Value> parts) {
  if (parts.size() == 1) return parts[0];
  const Value low = concatenate(builder, parts.first(parts.size() / 2));
  const Value high = concatenate(builder, parts.last(parts.size() / 2));
  std::vector<int> lanes(size_t{2} * low.type.lanes);
  std::iota(lanes.begin(), lanes.end(), 0);
  return builder.shuffle(low, high, std::move(lanes));
}

/// Within each window, runs of `run` words from one half of `left` and of `right` in turn.
Value interleave(Builder& builder, Value left, Value right, int half, int run) {
  const int width = left.type.lanes;
  std::vector<int> lanes(width);
  for (int lane = 0; lane < width; ++lane) {
    const int side = lane / run % 2;
    const int word = run == 1 ? lane % 4 / 2 : lane % 2;
    lanes[lane] = (side * width) + (lane / 4 * 4) + (2 * half) + word;
  }
  return builder.shuffle(left, right, std::move(lanes));
}

Number shift_left(Number bits, int count) {
  if (count == 0) return bits;
  return count > 0 ? bits << count : bits >> -count;
}

}  // namespace

Unpacker::Unpacker(Builder& builder, const Layout& layout, int memory, std::vector<Index> starts)
    : builder_(builder), layout_(layout), memory_(memory), starts_(std::move(starts)) {}

// Four vectors hold a window from each row, and transposing them gives its four words.
std::vector<Number> Unpacker::load_window(int start) {
  Values vectors;
  for (size_t first = 0; first < 4; ++first) {
    Values parts;
    for (size_t row = first; row < starts_.size(); row += 4) {
      const Value bytes = builder_.load({memory_, starts_[row] + start}, kWindowBytes);
      parts.push_back(builder_.bitcast(bytes, DType::UInt32));
    }
    vectors.push_back(concatenate(builder_, parts));
  }
  std::vector<Number> words;
  for (int word = 0; word < 4; ++word) {
    const Value early = interleave(builder_, vectors[0], vectors[1], word / 2, 1);
    const Value late = interleave(builder_, vectors[2], vectors[3], word / 2, 1);
    words.emplace_back(builder_, interleave(builder_, early, late, word % 2, 2));
  }
  return words;
}

// Windows line up with the quants, and never reach outside the block.
Unpacker::Word Unpacker::word_with(int byte) {
  const int skew = layout_.at(layout_.quant.parts.front().byte, 0) % kWindowBytes;
  const int start = std::clamp(byte - ((byte + kWindowBytes - skew) % kWindowBytes), 0,
                               layout_.bytes - kWindowBytes);
  std::vector<Number>& words = windows_[start];
  if (words.empty()) words = load_window(start);
  return {words[(byte - start) / 4], 8 * ((byte - start) % 4)};
}

Number Unpacker::four(const Bits& part, int place, int first, int step) {
  const int byte = layout_.at(part.byte, first);
  const int shift = layout_.at(part.shift, first);
  const auto are_apart = [&](int bytes, int bits) {
    return std::ranges::all_of(std::vector{1, 2, 3}, [&](int k) {
      return layout_.at(part.byte, first + (k * step)) == byte + (k * bytes) &&
             layout_.at(part.shift, first + (k * step)) == shift + (k * bits);
    });
  };
  const Word word = word_with(byte);
  const uint64_t mask = in_each_byte(((1 << part.count) - 1) << place);
  if (word.shift == 0 && are_apart(1, 0)) {
    return part.count == 8 ? word.bits : shift_left(word.bits, place - shift) & mask;
  }
  if (part.count == 1 && are_apart(0, 1)) {
    // Copies of a nibble, seven bits apart, have one of its bits at the same place in each byte.
    constexpr int kCopies = 1 | 1 << 7 | 1 << 14 | 1 << 21;
    return ((shift_left(word.bits, -word.shift - shift) & 15) * (kCopies << place)) & mask;
  }
  throw std::logic_error("a field of a block format is neither in bytes nor in bits of a word");
}

Number Unpacker::four(const Field& field, int first, int step) {
  Number bytes = four(field.parts.front(), 0, first, step);
  int place = field.parts.front().count;
  for (const Bits& part : std::span(field.parts).subspan(1)) {
    bytes = bytes | four(part, place, first, step);
    place += part.count;
  }
  return field.is_signed ? bytes ^ in_each_byte(field.flipped_bits()) : bytes;
}

Number Unpacker::quants(int first) { return four(layout_.quant, first, 1); }

Number Unpacker::coefficient(const Coefficient& coefficient, int element) {
  const Word word = word_with(coefficient.byte);
  const Number half =
      shift_left(word.bits, -word.shift).convert(DType::UInt16).bitcast(DType::Float16);
  Number value = half.with(compute(builder_, Operation::Cast, DType::Float32, {half.value()}));
  if (coefficient.is_negated) value = -value;
  const Field& multiplier = coefficient.multiplier;
  if (multiplier.parts.empty()) return value;
  const int group = element / layout_.group;
  const Number multipliers = four(multiplier, group / 4 * 4 * layout_.group, layout_.group);
  return value * byte_value(multipliers, group % 4, multiplier.zero);
}

Number byte_value(Number word, int byte, int zero) {
  const Number shifted = shift_left(word, -8 * byte);
  const Number biased = (byte == 3 ? shifted : shifted & 255).bitcast(DType::Int32);
  return (zero == 0 ? biased : biased - zero).convert(DType::Float32);
}

}  // namespace quorem::codegen
