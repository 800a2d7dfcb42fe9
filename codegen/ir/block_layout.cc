#include "codegen/ir/block_layout.h"

#include <absl/strings/str_join.h>

#include <algorithm>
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

/// In the order of BlockFormat.
std::vector<Layout> describe_formats() {
  const Index i = Index::variable("i", 0, 31);
  const Index k = Index::variable("k", 0, 255);
  const Coefficient scale{0};
  const Coefficient offset{2};
  const Coefficient group_scale{0, six_bits(floor_divide(k, 32), false)};
  const Coefficient group_offset{2, six_bits(floor_divide(k, 32), true), true};
  const Coefficient byte_scale{208, {{{192 + floor_divide(k, 16), 0, 8}}, 128, true}};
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
  int total = 0;
  for (const Bits& part : parts) total += part.count;
  return total;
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
