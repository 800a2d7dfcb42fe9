#include <algorithm>
#include <array>

#include "codegen/emit/x86/shuffles.h"
#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen::x86 {
namespace {

/// The distance from vpmovsxbw to the member for these sizes.
int widening_member(int narrow, int wide) {
  return (narrow == 1 ? -1 : narrow == 2 ? 1 : 2) + size_rank(wide);
}

/// The distance from vcvtdq2ps or vcvttps2dq to the member for these dtypes.
int conversion_member(DType integer, DType real) {
  return (is_signed_integer(integer) ? 0 : 4) + (itemsize(integer) == 8 ? 2 : 0) +
         (real == DType::Float64 ? 1 : 0);
}

}  // namespace

Id X86Selector::resizing(Op op, Operand value, DType to, int64_t immediate) {
  const int from_size = itemsize(value.type.dtype);
  // The wider side fills a register.
  const int lanes = std::max(value.type.lanes, kLaneBytes / std::max(from_size, itemsize(to)));
  return out_.emit(op, lanes * itemsize(to), {value.id}, {immediate, lanes * from_size});
}

Id X86Selector::resize_integers(Operand value, DType to) {
  const int from_size = itemsize(value.type.dtype);
  const int to_size = itemsize(to);
  const bool is_signed = is_signed_integer(value.type.dtype);
  if (from_size == to_size) return value.id;
  if (const Id mask = known_mask_register(value.id, value.type); is_signed && mask != kNone) {
    return widened_mask(mask, as(to, value.type));
  }
  if (from_size < to_size) {
    const Op family = is_signed ? Op::vpmovsxbw : Op::vpmovzxbw;
    return resizing(family + widening_member(from_size, to_size), value, to);
  }
  if (out_.has_avx512())
    return resizing(Op::vpmovwb + widening_member(to_size, from_size), value, to);
  Picks picks(size_in_bytes(as(to, value.type)));
  for (int k = 0; k < std::ssize(picks); ++k) {
    picks[k] = static_cast<int16_t>((k / to_size * from_size) + (k % to_size));
  }
  return shuffle_bytes(out_, value.id, value.id, size_in_bytes(value.type), picks);
}

// Each way of making up for a missing instruction is exact until its last step, so it rounds once.
Id X86Selector::integers_to_floats(Operand value, DType to) {
  using enum Opcode;
  const auto [id, type] = value;
  const Type result = as(to, type);
  if (type.lanes == 1 && type.dtype == DType::UInt64) {
    // Halving with a sticky bit brings it into the signed range, and rounds the same way.
    const Operand is_large{with_constant(Less, {DType::Int64}, id, 0), {}};
    const Id shifted = with_constant(ShiftRight, type, id, 1);
    const Id half = binary(Or, type, shifted, with_constant(And, type, id, 1));
    const Id near = integers_to_floats({select(is_large, type, half, id), {DType::Int64}}, to);
    return select(is_large, result, binary(Add, result, near, near), near);
  }
  if (type.lanes == 1) {
    const DType wide = type.dtype == DType::Int32 ? DType::Int32 : DType::Int64;
    const Id integer = scalar_convert(id, type.dtype, wide);
    return out_.emit(to == DType::Float32 ? Op::vcvtsi2ss : Op::vcvtsi2sd, kLaneBytes,
                     {bits(result, 0), integer}, {.reads = itemsize(wide)});
  }
  if (type.dtype == DType::Int32 || out_.has_avx512()) {
    return resizing(Op::vcvtdq2ps + conversion_member(type.dtype, to), value, to);
  }
  if (type.dtype == DType::UInt32) {
    const auto part = [&](Id half) -> Operand {
      return {integers_to_floats({half, as(DType::Int32, type)}, to), result};
    };
    const Operand high = part(with_constant(ShiftRight, type, id, 16));
    const Operand low = part(with_constant(And, type, id, 0xffff));
    return multiply_add(std::array{high, Operand{real(result, 0x1p16), result}, low}, result);
  }
  if (to == DType::Float32) return lane_by_lane(Convert, std::array{value}, result);
  // Each 32-bit half becomes the fraction of a float64: of 2**84 for the high, and 2**52 for the
  // low.
  const Type longs = as(DType::UInt64, type);
  const bool is_signed = type.dtype == DType::Int64;
  const Id high = with_constant(Xor, longs, with_constant(ShiftRight, longs, id, 32),
                                0x4530000000000000 + (is_signed ? 0x80000000 : 0));
  const Id low =
      with_constant(Or, longs, with_constant(And, longs, id, 0xffffffff), 0x4330000000000000);
  const Id excess = real(result, 0x1p84 + (is_signed ? 0x1p63 : 0) + 0x1p52);
  return binary(Add, result, binary(Subtract, result, high, excess), low);
}

Id X86Selector::floats_to_integers(Operand value, DType to) {
  using enum Opcode;
  const auto [id, type] = value;
  const Type result = as(to, type);
  if (type.lanes == 1 && to != DType::UInt64) {
    return out_.emit(type.dtype == DType::Float32 ? Op::vcvttss2si : Op::vcvttsd2si, 8, {id},
                     {.reads = kLaneBytes});
  }
  if (type.lanes > 1 && (to == DType::Int32 || (to == DType::Int64 && out_.has_avx512()))) {
    return resizing(Op::vcvttps2dq + conversion_member(to, type.dtype), value, to);
  }
  if (type.lanes > 1 && to == DType::Int64) return lane_by_lane(Convert, std::array{value}, result);
  // A signed conversion that overflows gives just the top bit, to which the rest is added.
  const int top = (8 * itemsize(to)) - 1;
  const Type signeds = as(signed_integer(itemsize(to)), type);
  const Id whole = floats_to_integers(value, signeds.dtype);
  const Id lowered =
      binary(Subtract, type, id, real(type, static_cast<double>(uint64_t{1} << top)));
  const Id rest = floats_to_integers({lowered, type}, signeds.dtype);
  return binary(Or, result, whole,
                binary(And, result, rest, with_constant(ShiftRight, signeds, whole, top)));
}

Id X86Selector::convert(Operand value, DType to) {
  const auto [id, type] = value;
  if (!is_floating(type.dtype)) {
    if (is_floating(to)) return integers_to_floats(value, to);
    return type.lanes == 1 ? scalar_convert(id, type.dtype, to) : resize_integers(value, to);
  }
  if (!is_floating(to)) return floats_to_integers(value, to);
  if (type.dtype == DType::Float16) return resizing(Op::vcvtph2ps, {to_vector(value), type}, to);
  if (to == DType::Float16) {
    // The immediate 0 rounds to the nearest even.
    const Id halves = resizing(Op::vcvtps2ph, value, to, 0);
    return type.lanes == 1 ? to_general(halves, {to}) : halves;
  }
  const bool widens = to == DType::Float64;
  if (type.lanes > 1) return resizing(widens ? Op::vcvtps2pd : Op::vcvtpd2ps, value, to);
  return out_.emit(widens ? Op::vcvtss2sd : Op::vcvtsd2ss, kLaneBytes, {bits({to}, 0), id},
                   {.reads = itemsize(type.dtype)});
}

}  // namespace quorem::codegen::x86
