#include "codegen/schedule/common/quantized/unpacker.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <stdexcept>
#include <utility>

#include "codegen/math/arithmetic.h"
#include "codegen/schedule/common/domain.h"

namespace quorem::codegen {
namespace {

/// A *window* is the 128 bits, or four words, within which every processor shuffles cheaply.
constexpr int kWindowBytes = 16;
constexpr int kPairBytes = 2 * kWindowBytes;

/// With 512-bit registers, loading two windows at once takes a third fewer instructions.
bool loads_pairs(const Target& target) { return target.vector_bytes == 2 * kPairBytes; }

Value concatenate(Builder& builder, std::span<const Value> parts) {
  if (parts.size() == 1) return parts[0];
  const Value low = concatenate(builder, parts.first(parts.size() / 2));
  const Value high = concatenate(builder, parts.last(parts.size() / 2));
  std::vector<int> lanes(size_t{2} * low.type.lanes);
  std::iota(lanes.begin(), lanes.end(), 0);
  return builder.shuffle(low, high, std::move(lanes));
}

/// Interleaves the low or the high halves of each window of `left` and `right`, as `punpck` does.
Value interleave(Builder& builder, Value left, Value right, int half, DType dtype) {
  const int width = size_in_bytes(left.type) / itemsize(dtype);
  const int window = kWindowBytes / itemsize(dtype);
  std::vector<int> lanes(width);
  for (int lane = 0; lane < width; ++lane) {
    lanes[lane] =
        (lane % 2 * width) + (lane / window * window) + ((half * window + lane % window) / 2);
  }
  const Value mixed = builder.shuffle(builder.bitcast(left, dtype), builder.bitcast(right, dtype),
                                      std::move(lanes));
  return builder.bitcast(mixed, DType::UInt32);
}

/// A 4x4 transpose of words within each window: vector k of the result has word k of every row.
std::vector<Number> transpose(Builder& builder, const Values& vectors) {
  std::vector<Number> words;
  for (int word = 0; word < 4; ++word) {
    const Value early = interleave(builder, vectors[0], vectors[1], word / 2, DType::UInt32);
    const Value late = interleave(builder, vectors[2], vectors[3], word / 2, DType::UInt32);
    words.emplace_back(builder, interleave(builder, early, late, word % 2, DType::UInt64));
  }
  return words;
}

Number shift_left(Number bits, int count) {
  if (count == 0) return bits;
  return count > 0 ? bits << count : bits >> -count;
}

/// A delta swap: exchanges the bits under `mask` with those that are `distance` higher.
Number exchange_bits(Number bits, uint64_t mask, int distance) {
  const Number change = ((bits >> distance) ^ bits) & mask;
  return bits ^ change ^ (change << distance);
}

/// The byte after the last that `parts` read.
int end_of(const Layout& layout, std::span<const Bits> parts) {
  int end = 0;
  for (const Bits& part : parts) {
    const int last = layout.size - 1;
    const int bits = (8 * layout.at(part.byte, last)) + layout.at(part.shift, last) + part.count;
    end = std::max(end, part.table ? end_of(layout, part.entry) : (bits + 7) / 8);
  }
  return end;
}

}  // namespace

Unpacker::Unpacker(Builder& builder, const Layout& layout, int memory, std::vector<Index> starts,
                   bool follows_block)
    : builder_(builder),
      layout_(layout),
      memory_(memory),
      starts_(std::move(starts)),
      earliest_(follows_block && reaches_back(layout, builder.target()) ? -layout.bytes : 0) {}

bool Unpacker::reaches_back(const Layout& layout, const Target& target) {
  return loads_pairs(target) && layout.bytes < kPairBytes;
}

Value Unpacker::load_rows(std::span<const size_t> rows, int start, int count) {
  Values parts;
  for (const size_t row : rows) {
    const Value bytes = builder_.load({memory_, starts_[row] + start}, count);
    parts.push_back(builder_.bitcast(bytes, DType::UInt32));
  }
  return concatenate(builder_, parts);
}

void Unpacker::load_window(int start) {
  if (starts_.size() == 1) {
    for (int byte = start; byte < start + kWindowBytes; byte += 4) {
      windows_[start].emplace_back(builder_, load_rows(std::array<size_t, 1>{0}, byte, 4));
    }
    return;
  }
  Values vectors;
  for (size_t first = 0; first < 4; ++first) {
    std::vector<size_t> rows;
    for (size_t row = first; row < starts_.size(); row += 4) rows.push_back(row);
    vectors.push_back(load_rows(rows, start, kWindowBytes));
  }
  windows_[start] = transpose(builder_, vectors);
}

void Unpacker::load_pair(int start) {
  std::array<Values, 2> vectors;
  for (size_t first = 0; first < 4; ++first) {
    const Value early = load_rows(std::array{first, first + 4}, start, kPairBytes);
    const Value late = load_rows(std::array{first + 8, first + 12}, start, kPairBytes);
    for (int window = 0; window < 2; ++window) {
      std::vector<int> lanes(starts_.size());
      for (int lane = 0; lane < std::ssize(lanes); ++lane) {
        lanes[lane] = (lane / 4 * 8) + (4 * window) + (lane % 4);
      }
      vectors.at(window).push_back(builder_.shuffle(early, late, std::move(lanes)));
    }
  }
  windows_[start] = transpose(builder_, vectors[0]);
  windows_[start + kWindowBytes] = transpose(builder_, vectors[1]);
}

// Windows line up with the last byte that holds quants, as far as the block's ends allow.
Unpacker::Word Unpacker::word_with(int byte) {
  const int end = end_of(layout_, layout_.quant.parts);
  const auto lined_up = [&](int length) {
    return end - static_cast<int>(round_up(end - byte, length));
  };
  const int start = std::clamp(lined_up(kWindowBytes), earliest_, layout_.bytes - kWindowBytes);
  if (!windows_.contains(start)) {
    const int pair = lined_up(kPairBytes);
    const bool fits = pair >= earliest_ && byte < end;
    fits&& loads_pairs(builder_.target()) ? load_pair(pair) : load_window(start);
  }
  return {windows_.at(start)[(byte - start) / 4], 8 * ((byte - start) % 4)};
}

bool Unpacker::are_apart(const Bits& part, int first, int step, int bytes, int bits) const {
  return std::ranges::all_of(std::array{1, 2, 3}, [&](int k) {
    const int element = first + (k * step);
    return layout_.at(part.byte, element) == layout_.at(part.byte, first) + (k * bytes) &&
           layout_.at(part.shift, element) == layout_.at(part.shift, first) + (k * bits);
  });
}

Number Unpacker::bits_from(int byte, int shift, int count) {
  const Word word = word_with(byte + (shift / 8));
  const int found = 32 - word.shift - (shift % 8);
  const Number low = shift_left(word.bits, found - 32);
  return found >= count ? low : low | (bits_from(byte, shift + found, count - found) << found);
}

Unpacker::Word Unpacker::word_with(const Bits& part, int element) {
  const int whole_bytes = layout_.at(part.shift, element) / 8;
  if (!part.table) return word_with(layout_.at(part.byte, element) + whole_bytes);
  const Number entry = number(part.entry, element);
  return {entry.with(builder_.gather(*part.table, entry.value())), 8 * whole_bytes};
}

Number Unpacker::number(std::span<const Bits> parts, int element) {
  const Bits& part = parts.front();
  const Number low =
      bits_from(layout_.at(part.byte, element), layout_.at(part.shift, element), part.count);
  if (parts.size() == 1) return low;
  return (low & ((1U << part.count) - 1)) | (number(parts.subspan(1), element) << part.count);
}

Number Unpacker::look_up(const Field& field, Number codes) {
  const auto entries = [&](int word) {
    return codes.pattern(field.codebook_word(word) ^ in_each_byte(field.flipped_bits()));
  };
  const Target& target = builder_.target();
  if (!target.is_gpu() && (target.instructions == InstructionSet::Avx2 ||
                           target.instructions == InstructionSet::Avx512)) {
    Values words;
    for (int lane = 0; lane < codes.lanes(); ++lane) words.push_back(entries(lane % 4).value());
    const Value table = builder_.bitcast(builder_.apply(Opcode::Build, words), DType::UInt8);
    return codes.with(builder_.apply(Opcode::Lookup, {table, codes.bitcast(DType::UInt8).value()}))
        .bitcast(DType::UInt32);
  }
  // For each byte, two comparisons choose a word of the codebook, and a shift the entry.
  Number found = codes.constant(0);
  for (int byte = 0; byte < 4; ++byte) {
    const Number code = shift_left(codes, -8 * byte) & 15;
    const Number word = select(code < 8, select(code < 4, entries(0), entries(1)),
                               select(code < 12, entries(2), entries(3)));
    found = found | shift_left((word >> ((code & 3) << 3)) & 255, 8 * byte);
  }
  return found;
}

Number Unpacker::four(const Bits& part, int place, int first, int step) {
  const uint64_t mask = in_each_byte(((1 << part.count) - 1) << place);
  const int shift = layout_.at(part.shift, first);
  if (are_apart(part, first, step, 1, 0)) {
    const Number word = bits_from(layout_.at(part.byte, first), 0, 32);
    return part.count == 8 ? word : shift_left(word, place - shift) & mask;
  }
  if (part.table && are_apart(part, first, step, 0, 8)) {
    return shift_left(word_with(part, first).bits, place - shift) & mask;
  }
  if (part.count == 1 && are_apart(part, first, step, 0, 1)) {
    // Two delta swaps take bit 4*j + k of the 32 to byte k, where it is bit 4*(j % 2) + j/2.
    const int j = first % 32 / 4;
    const Number plane = bits_from(layout_.at(part.byte, first - (4 * j)), 0, 32);
    const Number unrolled = exchange_bits(exchange_bits(plane, 0x0000cccc, 14), 0x00aa00aa, 7);
    return shift_left(unrolled, place - (4 * (j % 2)) - (j / 2)) & mask;
  }
  if (!are_apart(part, first, step, 0, 0)) {
    throw std::logic_error("a field of a block format is neither in bytes nor in bits of a word");
  }
  std::optional<Number> bytes;
  for (int k = 0; k < 4; ++k) {
    const Word word = word_with(part, first + (k * step));
    const Number own = shift_left(word.bits, (8 * k) - word.shift) & (uint64_t{255} << (8 * k));
    bytes = bytes ? *bytes | own : own;
  }
  return shift_left(bytes.value(), place - (shift % 8)) & mask;
}

Number Unpacker::four(const Field& field, int first, int step) {
  Number bytes = four(field.parts.front(), 0, first, step);
  int place = field.parts.front().count;
  for (const Bits& part : std::span(field.parts).subspan(1)) {
    bytes = bytes | four(part, place, first, step);
    place += part.count;
  }
  if (!field.codebook.empty()) return look_up(field, bytes);
  return field.is_signed ? bytes ^ in_each_byte(field.flipped_bits()) : bytes;
}

Number Unpacker::quants(int first) { return four(layout_.quant, first, 1); }

// These are the same steps as in codegen/passes/decode.cc.
Number Unpacker::stored_float(const Coefficient& coefficient, int group) {
  const auto from_half = [&](Number bits) {
    const Number half = bits.convert(DType::UInt16).bitcast(DType::Float16);
    return half.with(compute(builder_, Operation::Cast, DType::Float32, {half.value()}));
  };
  const Number stored = number(coefficient.float_bits(group), 0);
  if (coefficient.type == Coefficient::Float::E8M0) {
    const Number power = (stored & 255).bitcast(DType::Int32);
    return select(power < 2, (power + 1) << 21, (power - 1) << 23).bitcast(DType::Float32);
  }
  if (coefficient.type == Coefficient::Float::E4M3) {
    const Number own = stored & 255;
    return from_half(select(own == 127, 0, (own & 127) << 7)) * 128;
  }
  return from_half(stored);
}

Number Unpacker::multiplier(const Field& field, int group) {
  // Where four groups' bits are in neighbouring bytes, the four share the work.
  const int step = layout_.group;
  const int first = group / 4 * 4 * step;
  if (std::ranges::all_of(field.parts,
                          [&](const Bits& part) { return are_apart(part, first, step, 1, 0); })) {
    return byte_value(four(field, first, step), group % 4, field.zero);
  }
  const Number bits = number(field.parts, group * step) & ((1U << field.width()) - 1);
  return byte_value(bits ^ field.flipped_bits(), 0, field.zero);
}

Number Unpacker::coefficient(const Coefficient& coefficient, int element) {
  const int group = element / layout_.group;
  Number value = stored_float(coefficient, group);
  if (coefficient.factor != 1) value = value * coefficient.factor;
  if (coefficient.multiplier.parts.empty()) return value;
  const Number own = multiplier(coefficient.multiplier, group);
  return value * (coefficient.bias == 0 ? own : own + coefficient.bias);
}

Number byte_value(Number word, int byte, int zero) {
  const Number shifted = shift_left(word, -8 * byte);
  const Number biased = (byte == 3 ? shifted : shifted & 255).bitcast(DType::Int32);
  return (zero == 0 ? biased : biased - zero).convert(DType::Float32);
}

}  // namespace quorem::codegen
