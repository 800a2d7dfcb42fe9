#include "codegen/ir/block_layout.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "symbolic/process/locks.h"

namespace quorem {
namespace codegen {
namespace {

/// Elements of `count` bits from byte `start` on. They fill the low bits of `run` bytes, then the
/// next bits of the same bytes, and once those are full the next `run` bytes.
Bits planes(const Index& element, int start, int count, int run) {
  const Index plane = floor_divide(element, run);
  return {start + run * floor_divide(plane, 8 / count) + remainder(element, run),
          count * remainder(plane, 8 / count), count};
}

/// The 6-bit scales and minimums of eight groups share 12 bytes. The first four of each have a byte
/// to themselves, whose top two bits, with a nibble of the last four bytes, make the other four.
Field six_bits(const Index& group, bool of_minimums) {
  const Index late = floor_divide(group, 4);
  const Index own = (of_minimums ? 8 : 4) + remainder(group, 4);
  const Bits low = of_minimums ? Bits{own + 4 * late, 4 * late, 4} : Bits{own + 8 * late, 0, 4};
  return {{low, {own, 4 + 2 * late, 2}}};
}

/// A quant whose four bits pick one of 16 values. Those of a whole byte are stored as Q8_0's are.
Field coded(const Bits& nibble, const std::array<int, 16>& values) {
  const int least = std::ranges::min(values);
  const bool is_signed = std::ranges::max(values) - least >= 128;
  Field field{{nibble}, is_signed ? 128 : -least, is_signed};
  for (const int value : values) {
    field.codebook.push_back(static_cast<uint8_t>((value + field.zero) ^ field.flipped_bits()));
  }
  return field;
}

/// IQ4's levels, which are closer together near zero.
constexpr std::array kNonLinear{-127, -104, -83, -65, -49, -35, -22, -10,
                                1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of the 4-bit float E2M1.
constexpr std::array kE2M1{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/// In the order of BlockFormat.
std::vector<Layout> describe_formats() {
  const Index i = Index::variable("i", 0, 31);
  const Index j = Index::variable("j", 0, 63);
  const Index k = Index::variable("k", 0, 255);
  const Coefficient scale{0};
  const Coefficient offset{2};
  const Coefficient group_scale{0, six_bits(floor_divide(k, 32), false)};
  const Coefficient group_offset{2, six_bits(floor_divide(k, 32), true), true};
  const Coefficient byte_scale{208, {{{192 + floor_divide(k, 16), 0, 8}}, 128, true}};
  const Index by16 = floor_divide(k, 16);
  const Index by32 = floor_divide(k, 32);
  const Field two_bits{{planes(k, 16, 2, 32)}};
  const Field three_bits{{planes(k, 32, 2, 32), planes(k, 0, 1, 32)}, 4};
  const Coefficient nibble_scale{80, {{{by16, 0, 4}}}};
  const Coefficient nibble_offset{82, {{{by16, 4, 4}}}, true};
  const Coefficient split_scale{108, {{planes(by16, 96, 4, 8), planes(by16, 104, 2, 4)}, 32}};
  const Coefficient packed_scale{0, {{planes(by32, 4, 4, 1), planes(by32, 2, 2, 1)}, 32}};
  const Coefficient power{.type = Coefficient::Float::E8M0};
  const Coefficient byte_float{.type = Coefficient::Float::E4M3};
  // The name, elements and bytes of a block, elements of a group, and then the fields.
  return {
      {"Q4_0", 32, 18, 32, i, {{planes(i, 2, 4, 16)}, 8}, scale},
      {"Q4_1", 32, 20, 32, i, {{planes(i, 4, 4, 16)}}, scale, offset},
      {"Q5_0", 32, 22, 32, i, {{planes(i, 6, 4, 16), planes(i, 2, 1, 1)}, 16}, scale},
      {"Q5_1", 32, 24, 32, i, {{planes(i, 8, 4, 16), planes(i, 4, 1, 1)}}, scale, offset},
      {"Q8_0", 32, 34, 32, i, {{{2 + i, 0, 8}}, 128, true}, scale},
      {"Q4_K", 256, 144, 32, k, {{planes(k, 16, 4, 32)}}, group_scale, group_offset},
      {"Q5_K",
       256,
       176,
       32,
       k,
       {{planes(k, 48, 4, 32), planes(k, 16, 1, 32)}},
       group_scale,
       group_offset},
      {"Q6_K", 256, 210, 16, k, {{planes(k, 0, 4, 64), planes(k, 128, 2, 32)}, 32}, byte_scale},
      {"Q2_K", 256, 84, 16, k, two_bits, nibble_scale, nibble_offset},
      {"Q3_K", 256, 110, 16, k, three_bits, split_scale},
      {"IQ4_NL", 32, 18, 32, i, coded(planes(i, 2, 4, 16), kNonLinear), scale},
      {"IQ4_XS", 256, 136, 32, k, coded(planes(k, 8, 4, 16), kNonLinear), packed_scale},
      {"TQ2_0", 256, 66, 32, k, {{planes(k, 0, 2, 32)}, 1}, {64}},
      {"MXFP4", 32, 17, 32, i, coded(planes(i, 1, 4, 16), kE2M1), power},
      {"NVFP4", 64, 36, 16, j, coded(planes(j, 4, 4, 8), kE2M1), byte_float},
  };
}

const std::vector<Layout>& layouts() {
  return process::made_once([] { return new std::vector(describe_formats()); });
}

std::string join_formats(std::string_view conjunction, bool only_writable) {
  std::vector<std::string> names;
  for (const Layout& layout : layouts()) {
    if (!only_writable || layout.is_writable()) names.emplace_back(layout.name);
  }
  return absl::StrJoin(names.begin(), names.end() - 1, ", ") + " " + std::string(conjunction) +
         " " + names.back();
}

}  // namespace

int Field::width() const {
  if (!codebook.empty()) return static_cast<int>(std::bit_width(std::ranges::max(codebook)));
  int total = 0;
  for (const Bits& part : parts) total += part.count;
  return total;
}

uint32_t Field::codebook_word(int word) const {
  uint32_t bits = 0;
  for (int byte = 0; byte < 4; ++byte) {
    bits |= uint32_t{codebook.at((4 * word) + byte)} << (8 * byte);
  }
  return bits;
}

int Layout::at(const Index& index, int element) const {
  return static_cast<int>(evaluate(index, {{position, element}}));
}

const Layout& layout_of(BlockFormat format) { return layouts().at(static_cast<size_t>(format)); }

std::string list_formats(std::string_view conjunction) { return join_formats(conjunction, false); }
std::string list_writable_formats(std::string_view conjunction) {
  return join_formats(conjunction, true);
}

}  // namespace codegen

int block_size(BlockFormat format) { return codegen::layout_of(format).size; }
int block_bytes(BlockFormat format) { return codegen::layout_of(format).bytes; }
std::string_view to_string(BlockFormat format) { return codegen::layout_of(format).name; }

std::optional<BlockFormat> find_block_format(std::string_view name) {
  const std::vector<codegen::Layout>& all = codegen::layouts();
  const auto found = std::ranges::find(all, name, &codegen::Layout::name);
  if (found == all.end()) return std::nullopt;
  return static_cast<BlockFormat>(found - all.begin());
}

}  // namespace quorem
