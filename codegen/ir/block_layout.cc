#include "codegen/ir/block_layout.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <utility>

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
Field coded(std::vector<Bits> nibble, const std::array<int, 16>& values) {
  const int least = std::ranges::min(values);
  const bool is_signed = std::ranges::max(values) - least >= 128;
  Field field{std::move(nibble), is_signed ? 128 : -least, is_signed};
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

/// The formats in which each element has bits of its own, in the order of BlockFormat.
std::vector<Layout> scalar_formats() {
  const Index i = Index::variable("i", 0, 31);
  const Index j = Index::variable("j", 0, 63);
  const Index k = Index::variable("k", 0, 255);
  const Coefficient scale{0};
  const Coefficient offset{2};
  const Coefficient group_scale{0, six_bits(floor_divide(k, 32), false)};
  const Coefficient group_offset{2, six_bits(floor_divide(k, 32), true), -1};
  const Coefficient byte_scale{208, {{{192 + floor_divide(k, 16), 0, 8}}, 128, true}};
  const Index by16 = floor_divide(k, 16);
  const Index by32 = floor_divide(k, 32);
  const Field two_bits{{planes(k, 16, 2, 32)}};
  const Field three_bits{{planes(k, 32, 2, 32), planes(k, 0, 1, 32)}, 4};
  const Coefficient nibble_scale{80, {{{by16, 0, 4}}}};
  const Coefficient nibble_offset{82, {{{by16, 4, 4}}}, -1};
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
      {"IQ4_NL", 32, 18, 32, i, coded({planes(i, 2, 4, 16)}, kNonLinear), scale},
      {"IQ4_XS", 256, 136, 32, k, coded({planes(k, 8, 4, 16)}, kNonLinear), packed_scale},
      {"TQ2_0", 256, 66, 32, k, {{planes(k, 0, 2, 32)}, 1}, {64}},
      {"MXFP4", 32, 17, 32, i, coded({planes(i, 1, 4, 16)}, kE2M1), power},
      {"NVFP4", 64, 36, 16, j, coded({planes(j, 4, 4, 8)}, kE2M1), byte_float},
  };
}

/// A byte holds five ternary digits, laid out as `planes` are: in 32 bytes, and then in 16. The
/// last four bytes hold four each.
Layout ternary_format(const Index& k) {
  const Index early = minimum(k, 159);
  const Index middle = minimum(maximum(k, 160), 239);
  const Index late = maximum(k, 240);
  const Index earlier_runs = floor_divide(k, 160) + floor_divide(k, 240);
  const Index byte =
      remainder(early, 32) + remainder(middle, 16) + remainder(late, 4) + earlier_runs;
  const Index digit = floor_divide(early, 32) + floor_divide(middle - 160, 16) +
                      floor_divide(late - 240, 4) - 4 * earlier_runs;
  return {"TQ1_0", 256, 54, 32, k, {{{0, 2 * digit, 2, Table::Trits, {{byte, 0, 8}}}}, 1}, {52}};
}

/// The IQ formats of under four bits, in the order of BlockFormat. They are vector quantisers: four
/// or eight elements share a point of a grid. An element's level there, and one more bit, number an
/// entry of the codebook.
std::vector<Layout> grid_formats(const Index& k) {
  const Index by4 = floor_divide(k, 4);
  const Index by8 = floor_divide(k, 8);
  const Index by16 = floor_divide(k, 16);
  const Index by32 = floor_divide(k, 32);
  const Index of_four = 8 * remainder(k, 4);
  const Index of_eight = of_four + 4 * remainder(by4, 2);
  const auto signed_levels = [](Bits level, Bits sign, const std::array<int, 8>& magnitudes) {
    std::array<int, 16> values{};
    for (size_t n = 0; n < values.size(); ++n)
      values.at(n) = (n < 8 ? 1 : -1) * magnitudes.at(n % 8);
    return coded({std::move(level), std::move(sign)}, values);
  };
  // IQ1's levels are -1, 0 and 1, and its bit adds or subtracts 1/8. These are eighths.
  const auto iq1 = [&](const Index& low, const Bits& high, const Bits& delta) {
    return coded({{0, of_eight, 3, Table::Iq1, {{low, 0, 8}, high}}, delta},
                 {-7, 1, 9, 0, 0, 0, 0, 0, -9, -1, 7});
  };
  const auto iq2 = [&](Table grid, std::vector<Bits> point, const Bits& sign) {
    return signed_levels({0, of_eight, 3, grid, std::move(point)}, sign, {8, 25, 43});
  };
  const auto even_sign = [&](const Bits& seven) {
    return Bits{0, of_eight, 1, Table::Signs, {seven}};
  };
  // Four fields of seven bits fill a 32-bit word from the bottom.
  const auto sign_in_word = [&](const Index& word) {
    const Index bit = 7 * remainder(by8, 4);
    return even_sign({word + floor_divide(bit, 8), remainder(bit, 8), 7});
  };
  const auto scale = [](const Bits& multiplier, float factor) {
    return Coefficient{0, {{multiplier}}, factor, 0.5F};
  };

  const Index iq1_word = 34 + 2 * by32;
  const Field iq1_s = iq1(2 + by8, {iq1_word, 3 * remainder(by8, 4), 3}, {iq1_word + 1, 7, 1});
  const Index nibble = 4 * remainder(by8, 2);
  const Field iq1_m = iq1(by8, {32 + by16, nibble, 3}, {32 + by16, nibble + 3, 1});
  const Bits iq1_m_multiplier{48 + 2 * floor_divide(k, 64), 3 * remainder(by16, 4), 3};
  const Coefficient split{48, {{iq1_m_multiplier}}, 0.25F, 0.5F, Coefficient::Float::SplitHalf};
  const Field iq2_xxs =
      iq2(Table::Iq2Xxs, {{2 + 8 * by32 + remainder(by8, 4), 0, 8}}, sign_in_word(6 + 8 * by32));
  const Field iq2_xs = iq2(Table::Iq2Xs, {{2 + 2 * by8, 0, 9}}, even_sign({3 + 2 * by8, 1, 7}));
  const Field iq2_s =
      iq2(Table::Iq2S, {{2 + by8, 0, 8}, planes(by8, 66, 2, 1)}, planes(k, 34, 1, 1));
  const Field iq3_xxs = signed_levels({0, of_four, 3, Table::Iq3Xxs, {{2 + by4, 0, 8}}},
                                      sign_in_word(66 + 4 * by32), {4, 12, 20, 28, 36, 44, 52, 62});
  const Field iq3_s =
      signed_levels({0, of_four, 3, Table::Iq3S, {{2 + by4, 0, 8}, planes(by4, 66, 1, 1)}},
                    planes(k, 74, 1, 1), {1, 3, 5, 7, 9, 11, 13, 15});
  return {
      {"IQ1_S", 256, 50, 32, k, iq1_s, scale({iq1_word + 1, 4, 3}, 0.25F)},
      {"IQ1_M", 256, 56, 16, k, iq1_m, split},
      {"IQ2_XXS", 256, 66, 32, k, iq2_xxs, scale({9 + 8 * by32, 4, 4}, 0.25F)},
      {"IQ2_XS", 256, 74, 16, k, iq2_xs, scale(planes(by16, 66, 4, 1), 0.25F)},
      {"IQ2_S", 256, 82, 16, k, iq2_s, scale(planes(by16, 74, 4, 1), 0.25F)},
      {"IQ3_XXS", 256, 98, 32, k, iq3_xxs, scale({69 + 4 * by32, 4, 4}, 0.5F)},
      {"IQ3_S", 256, 110, 32, k, iq3_s, scale(planes(by32, 106, 4, 1), 2)},
  };
}

const std::vector<Layout>& layouts() {
  return process::made_once([] {
    const Index k = Index::variable("k", 0, 255);
    auto* all = new std::vector(scalar_formats());
    all->push_back(ternary_format(k));
    for (Layout& layout : grid_formats(k)) all->push_back(std::move(layout));
    return all;
  });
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

std::vector<Bits> Coefficient::float_bits(const Index& group) const {
  switch (type) {
    case Float::Half:
      return {{byte, 0, 16}};
    case Float::SplitHalf:
      return {{byte + 1, 4, 4}, {byte + 3, 4, 4}, {byte + 5, 4, 4}, {byte + 7, 4, 4}};
    default:
      return {{type == Float::E4M3 ? byte + group : byte, 0, 8}};
  }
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
