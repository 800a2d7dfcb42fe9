#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "codegen/emit/x86/shuffles.h"
#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen::x86 {

bool X86Selector::stays_in_vectors(Id scalar, int size, int depth) const {
  const Node node = out_.node(scalar);
  if (is(node, Op::vector_to_general)) return node.reads >= size;
  if (node.kind == Node::Kind::Constant) return true;
  const bool is_logic = is(node, Op::bit_and) || is(node, Op::bit_or) || is(node, Op::bit_xor);
  return is_logic && node.width == size && depth > 0 &&
         stays_in_vectors(node.inputs[0], size, depth - 1) &&
         stays_in_vectors(node.inputs[1], size, depth - 1);
}

Id X86Selector::to_vector(Operand value) {
  if (!is_general(value.type)) return value.id;
  const int size = itemsize(value.type.dtype);
  if (const auto known = known_bits(value.id, value.type))
    return out_.splat(kLaneBytes, size, *known);
  const Node node = out_.node(value.id);
  if (stays_in_vectors(value.id, size, 3)) {
    if (is(node, Op::vector_to_general)) return node.inputs[0];
    const Id left = to_vector({node.inputs[0], value.type});
    return out_.logic(node.op - static_cast<int>(Op::bit_and), kLaneBytes, left,
                      to_vector({node.inputs[1], value.type}));
  }
  return out_.emit(Op::general_to_vector, kLaneBytes, {value.id}, {.reads = std::max(size, 4)});
}

Id X86Selector::to_general(Id vector, Type type) {
  const int size = std::max(itemsize(type.dtype), 4);
  return wrapped(out_.emit(Op::vector_to_general, size, {vector}, {.reads = size}), type.dtype);
}

Id X86Selector::broadcast(Operand scalar, Type type) {
  const int size = itemsize(type.dtype);
  if (const auto known = known_bits(scalar.id, scalar.type)) return bits(type, *known);
  const Op op = Op::vpbroadcastb + size_rank(size);
  const Node load = out_.node(scalar.id);
  if (!out_.builder().can_load_again(scalar.id) || load.reads < size) {
    return out_.emit(op, size_in_bytes(type), {to_vector(scalar)}, {.reads = size});
  }
  // A broadcast from memory needs no shuffle unit.
  Node node = Writer::make(op, size_in_bytes(type), {native::kFolded}, {.reads = size});
  node.foldable = 0;
  return access(node, {load.memory, load.address});
}

Id X86Selector::build(std::span<const Operand> scalars, Type type) {
  const int size = itemsize(type.dtype);
  const int width = size_in_bytes(type);
  const auto is_known = [&](const Operand& scalar) {
    return known_bits(scalar.id, scalar.type).has_value();
  };
  const auto known_lanes = [&] {
    return out_.table(width, size, [&](int lane) {
      const Operand scalar = scalars[lane % type.lanes];
      return known_bits(scalar.id, scalar.type).value_or(0);
    });
  };
  if (std::ranges::all_of(scalars, is_known)) return known_lanes();
  if (std::ranges::count(scalars, scalars[0].id, &Operand::id) == type.lanes) {
    return broadcast(scalars[0], type);
  }
  if (width > kLaneBytes) {
    const Type half{type.dtype, type.lanes / 2};
    const Id low = build(scalars.first(half.lanes), half);
    return concatenate(out_, low, build(scalars.last(half.lanes), half), width / 2);
  }
  // Constant lanes come first, all at once.
  const bool has_constants = std::ranges::any_of(scalars, is_known);
  Id vector = has_constants ? known_lanes() : to_vector(scalars[0]);
  for (int lane = has_constants ? 0 : 1; lane < type.lanes; ++lane) {
    if (!is_known(scalars[lane])) vector = insert({vector, type}, lane, scalars[lane].id);
  }
  return vector;
}

Id X86Selector::insert(Operand vector, int lane, Id scalar) {
  const int size = itemsize(vector.type.dtype);
  const int width = size_in_bytes(vector.type);
  const Type element{vector.type.dtype};
  if (width <= kLaneBytes && is_general(element)) {
    Node node =
        Writer::make(Op::vpinsrb + size_rank(size), width, {vector.id, scalar}, {lane, size});
    // Bochs misplaces the memory operand of an EVEX vpinsrb, so no test could check one.
    if (size == 1 && out_.has_avx512()) node.foldable = 0;
    return out_.builder().add(node);
  }
  if (width <= kLaneBytes && size == 4) {
    return out_.emit(Op::vinsertps, width, {vector.id, scalar}, {lane << 4, size});
  }
  // Within one lane of the register a shuffle can fetch the scalar from the bottom by itself.
  const bool is_spread = width > kLaneBytes && lane > 0;
  const Id source =
      is_spread ? broadcast({scalar, element}, vector.type) : to_vector({scalar, element});
  std::vector<int> lanes(vector.type.lanes);
  for (int k = 0; k < vector.type.lanes; ++k) lanes[k] = k;
  lanes[lane] = vector.type.lanes + (is_spread ? lane : 0);
  return shuffle(vector, {source, vector.type}, lanes);
}

Id X86Selector::shuffle(Operand first, Operand second, std::span<const int> lanes) {
  const int size = itemsize(first.type.dtype);
  const int count = first.type.lanes;
  Picks picks;
  for (const int lane : lanes) {
    for (int byte = 0; byte < size; ++byte) {
      const int pick = (lane / count * kSecond) + (lane % count * size) + byte;
      picks.push_back(static_cast<int16_t>(lane < 0 ? -1 : pick));
    }
  }
  return shuffle_bytes(out_, first.id, second.id, size_in_bytes(first.type), picks);
}

Id X86Selector::extract(Operand vector, Id lane) {
  const Type element{vector.type.dtype};
  const int size = itemsize(element.dtype);
  const std::optional<int64_t> known = out_.builder().known_integer(lane);
  if (!known) {
    const Id word = out_.emit(Op::extract_any_lane, 8, {vector.id, lane},
                              {size, std::max(size_in_bytes(vector.type), kLaneBytes)});
    if (is_general(element)) return wrapped(word, element.dtype);
    return to_vector({word, {unsigned_integer(size)}});
  }
  const auto number = static_cast<int>(*known);
  if (const auto splat = known_bits(vector.id, vector.type)) return bits(element, *splat);
  if (const Node whole = out_.node(vector.id); out_.builder().can_load_again(vector.id) &&
                                               (number + 1) * size <= whole.reads &&
                                               whole.address.offset < INT32_MAX - whole.reads) {
    native::Address address = whole.address;
    address.offset += number * size;
    return load({whole.memory, address}, element);
  }
  if (!is_general(element)) return shuffle(vector, vector, std::array{number});
  const int in_xmm = std::min(vector.type.lanes, kLaneBytes / size);
  std::vector<int> lanes(in_xmm);
  for (int k = 0; k < in_xmm; ++k) lanes[k] = number - (number % in_xmm) + k;
  const Id part = shuffle(vector, vector, lanes);
  if (number % in_xmm == 0) return to_general(part, element);
  const Id word = out_.emit(Op::vpextrb + size_rank(size), std::max(size, 4), {part},
                            {number % in_xmm, kLaneBytes});
  return is_signed_integer(element.dtype) ? wrapped(word, element.dtype) : word;
}

Id X86Selector::access(Node node, const native::Access& access) const {
  if (node.kind == Node::Kind::Pure) node.kind = Node::Kind::Guarded;
  node.memory = access.memory;
  node.address = access.address;
  return out_.builder().add(node);
}

Id X86Selector::lane_mask(const std::array<Id, 2>& range, Type type) {
  constexpr Type kLong{DType::Int64};
  const int size = itemsize(type.dtype);
  const int width = std::max(size_in_bytes(type), kLaneBytes);
  const Type words{DType::Int32, width / 4};
  const bool has_avx512 = out_.has_avx512();
  // The lanes before `end`, as bits for AVX-512 and as a vector for AVX2.
  const auto before = [&](Id end) {
    if (const auto known = out_.builder().known_integer(end)) {
      const int64_t count = std::clamp<int64_t>(*known, 0, type.lanes);
      if (has_avx512) return bits(kLong, low_bits(static_cast<int>(count)));
      return out_.table(width, size, [&](int lane) { return lane < count ? -1 : 0; });
    }
    end = with_constant(Opcode::Min, kLong, end, type.lanes);
    end = with_constant(Opcode::Max, kLong, end, 0);
    if (has_avx512) return out_.emit(Op::bzhi, 8, {out_.integer(-1), end});
    const Id ramp = out_.table(width, 4, [&](int word) { return word * 4 / size; });
    return compare(Opcode::Less, words, ramp, broadcast({end, {DType::Int32}}, words));
  };
  const Id skipped = before(range[0]);
  Id mask = before(range[1]);
  if (!has_avx512) {
    return out_.known_splat(skipped, 1) == 0 ? mask : out_.emit(Op::vpandn, width, {skipped, mask});
  }
  if (known_bits(skipped, kLong) != 0) {
    mask = binary(Opcode::And, kLong, mask, with_constant(Opcode::Xor, kLong, skipped, UINT64_MAX));
  }
  return out_.mask_register(mask);
}

Id X86Selector::gather(Table table, Operand entry) {
  const Details which{.immediate = static_cast<int64_t>(table)};
  if (is_general(entry.type)) {
    const native::Address word{out_.emit(Op::table_address, 8, {}, which),
                               convert(entry, DType::Int64), itemsize(entry.type.dtype)};
    return load({.address = word}, entry.type);
  }
  const Id all =
      out_.has_avx512() ? out_.mask_register(out_.integer(-1)) : bits(entry.type, low_bits(32));
  Node node = Writer::make(Op::gather, size_in_bytes(entry.type),
                           {bits(entry.type, 0), entry.id, all}, which);
  // The result must not share a register with the entries or the mask.
  node.tied = 0b1;
  return out_.builder().add(node);
}

Id X86Selector::load(const native::Access& from, Type type) {
  const int width = size_in_bytes(type);
  if (from.mask) {
    const Id mask = lane_mask(*from.mask, type);
    return access(Writer::make(Op::load_masked, width, {mask}, {itemsize(type.dtype)}), from);
  }
  if (!is_general(type) && width < 4) {
    const Type word{DType::UInt16};
    return to_vector({load(from, word), word});
  }
  Node node = is_general(type) ? Writer::make(Op::load_general, std::max(width, 4), {},
                                              {is_signed_integer(type.dtype), width})
                               : Writer::make(Op::load_vector, width, {}, {.reads = width});
  node.is_plain_load = true;
  return access(node, from);
}

void X86Selector::store(const native::Access& to, Operand value, bool streaming) {
  const int width = size_in_bytes(value.type);
  if (to.mask) {
    const Id mask = lane_mask(*to.mask, value.type);
    access(Writer::make(Op::store_masked, width, {value.id, mask}, {itemsize(value.type.dtype)}),
           to);
    return;
  }
  if (!is_general(value.type) && width < 4) {
    const Type word{DType::UInt16};
    return store(to, {to_general(value.id, word), word}, false);
  }
  const Op op = streaming && width >= kLaneBytes ? Op::store_streaming : Op::store;
  access(Writer::make(op, width, {value.id}, {.reads = width}), to);
}

void X86Selector::prefetch(const native::Address& address) {
  access(Writer::make(Op::prefetch, 0, {}), {.address = address});
}

}  // namespace quorem::codegen::x86
