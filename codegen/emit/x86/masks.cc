#include <algorithm>
#include <optional>

#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen::x86 {
namespace {

/// The immediate operand of vcmpps, and of vpcmpd too. Only NotEqual holds of a NaN.
int64_t predicate_of(Opcode opcode) {
  if (opcode == Opcode::Equal) return 0;
  if (opcode == Opcode::Less) return 1;
  return opcode == Opcode::LessEqual ? 2 : 4;
}

}  // namespace

Id X86Selector::widened_mask(Id mask_register, Type type) {
  return out_.emit(Op::vpmovm2b + size_rank(itemsize(type.dtype)), size_in_bytes(type),
                   {mask_register});
}

Id X86Selector::known_mask_register(Id mask, Type type) {
  const Node node = out_.node(mask);
  return is(node, Op::vpmovm2b + size_rank(itemsize(type.dtype))) ? node.inputs[0] : kNone;
}

Id X86Selector::mask_register(Id mask, Type type) {
  if (const Id known = known_mask_register(mask, type); known != kNone) return known;
  return out_.emit(Op::vpmovb2m + size_rank(itemsize(type.dtype)), size_in_bytes(type), {mask});
}

// AVX2 compares integers only for equality and for signed order.
Id X86Selector::compare_integers(Opcode opcode, Type type, Id left, Id right) {
  using enum Opcode;
  const int size = itemsize(type.dtype);
  const int width = size_in_bytes(type);
  if (opcode == Equal) return out_.emit(Op::vpcmpeqb + size_rank(size), width, {left, right});
  if (opcode == LessEqual && size < 8 && !is_signed_integer(type.dtype)) {
    return compare_integers(Equal, type, binary(Min, type, left, right), left);
  }
  if (opcode != Less) {
    const Id opposite = compare_integers(opcode == NotEqual ? Equal : Less, type, right, left);
    return with_constant(Xor, type, opposite, UINT64_MAX);
  }
  if (!is_signed_integer(type.dtype)) {
    for (Id* value : {&left, &right}) {
      const uint64_t sign = uint64_t{1} << ((8 * size) - 1);
      const std::optional<uint64_t> known = known_bits(*value, type);
      *value = known ? bits(type, *known ^ sign) : with_constant(Xor, type, *value, sign);
    }
  }
  return out_.emit(Op::vpcmpgtb + size_rank(size), width, {right, left});
}

Id X86Selector::compare(Opcode opcode, Type type, Id left, Id right) {
  const int size = itemsize(type.dtype);
  const bool has_avx512 = out_.has_avx512();
  Op op = (is_signed_integer(type.dtype) ? Op::vpcmpb : Op::vpcmpub) + size_rank(size);
  if (is_floating(type.dtype)) {
    op = for_floats(has_avx512 ? Op::vcmpps_to_mask : Op::vcmpps, type);
  } else if (!has_avx512) {
    return compare_integers(opcode, type, left, right);
  }
  const Id mask =
      out_.emit(op, size_in_bytes(type), {left, right}, {predicate_of(opcode), scalar_bytes(type)});
  if (type.lanes == 1) return out_.emit(Op::mask_to_bool, 4, {mask}, {size});
  return has_avx512 ? widened_mask(mask, type) : mask;
}

Id X86Selector::logic(Opcode opcode, Type type, Id left, Id right) {
  const int which = static_cast<int>(opcode) - static_cast<int>(Opcode::And);
  static_assert(static_cast<int>(Opcode::Xor) - static_cast<int>(Opcode::And) == 2);
  const bool is_all_ones = known_bits(right, type) == low_bits(8 * itemsize(type.dtype));
  if (const Id first = known_mask_register(left, type); first != kNone) {
    const Id second =
        is_all_ones ? out_.mask_register(out_.integer(-1)) : known_mask_register(right, type);
    if (second != kNone)
      return widened_mask(out_.emit(Op::kandq + which, 8, {first, second}), type);
  }
  return out_.logic(which, size_in_bytes(type), left, right);
}

Id X86Selector::blend(Id mask, Type type, Id taken, Id otherwise) {
  const int size = itemsize(type.dtype);
  const int width = size_in_bytes(type);
  if (out_.has_avx512()) {
    const Id k = out_.builder()[mask].bank == native::Bank::Mask ? mask : mask_register(mask, type);
    return out_.emit(Op::vpblendmb + size_rank(size), width, {otherwise, taken, k});
  }
  const Node node = out_.node(mask);
  if (is(node, Op::vpxor) && out_.known_splat(node.inputs[1], 1) == 0xff) {
    return blend(node.inputs[0], type, otherwise, taken);
  }
  if (out_.known_splat(otherwise, 1) == 0) return out_.emit(Op::vpand, width, {mask, taken});
  if (out_.known_splat(taken, 1) == 0) return out_.emit(Op::vpandn, width, {mask, otherwise});
  // Every bit of a mask's lane is the same, so the blend's own lanes may be smaller.
  return out_.emit(size < 4 ? Op::vpblendvb : Op::vblendvps, width, {otherwise, taken, mask});
}

Id X86Selector::select(Operand condition, Type type, Id taken, Id otherwise) {
  if (condition.type.lanes > 1) return blend(condition.id, type, taken, otherwise);
  if (is_general(type)) return scalar_select(test(condition.id), type.dtype, taken, otherwise);
  const Node node = out_.node(condition.id);
  if (type.lanes == 1 && is(node, Op::mask_to_bool) &&
      (out_.has_avx512() || node.immediate >= itemsize(type.dtype))) {
    return blend(node.inputs[0], type, taken, otherwise);
  }
  const native::Test holds = test(condition.id);
  const Id ones = scalar_select(holds, DType::Int64, out_.integer(-1), out_.integer(0));
  if (out_.has_avx512()) return blend(out_.mask_register(ones), type, taken, otherwise);
  const Operand word{ones, {DType::Int64}};
  const int words = size_in_bytes(type) / 8;
  return blend(words > 1 ? broadcast(word, {DType::Int64, words}) : to_vector(word), type, taken,
               otherwise);
}

Id X86Selector::any(Operand mask) {
  constexpr Type kLong{DType::UInt64};
  const int width = size_in_bytes(mask.type);
  Id lanes = kNone;
  if (out_.has_avx512()) {
    lanes = out_.emit(Op::mask_to_general, 8, {mask_register(mask.id, mask.type)});
    lanes = with_constant(Opcode::And, kLong, lanes, low_bits(mask.type.lanes));
  } else {
    lanes = out_.emit(Op::vpmovmskb, 4, {mask.id}, {.reads = std::max(width, kLaneBytes)});
    if (width < kLaneBytes) lanes = with_constant(Opcode::And, kLong, lanes, low_bits(width));
  }
  return with_constant(Opcode::NotEqual, kLong, lanes, 0);
}

}  // namespace quorem::codegen::x86
