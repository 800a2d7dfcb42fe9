#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <utility>

#include "codegen/emit/x86/shuffles.h"
#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen::x86 {
namespace {

/// Each lane of `size` bytes from the first source if it is even, and else from the second.
Picks alternating(int width, int size) {
  Picks picks(width);
  for (int k = 0; k < width; ++k) picks[k] = static_cast<int16_t>(k + (k / size % 2 * kSecond));
  return picks;
}

/// The type that fills the same register with lanes twice the size.
Type paired(Type type) {
  return {unsigned_integer(2 * itemsize(type.dtype)),
          std::max(size_in_bytes(type), kLaneBytes) / (2 * itemsize(type.dtype))};
}

}  // namespace

Id X86Selector::float_binary(Opcode opcode, Type type, Id left, Id right) {
  Op op = Op::vaddps;
  if (opcode == Opcode::Subtract) op = Op::vsubps;
  if (opcode == Opcode::Multiply) op = Op::vmulps;
  if (opcode == Opcode::Divide) op = Op::vdivps;
  if (opcode == Opcode::Min) op = Op::vminps;
  if (opcode == Opcode::Max) op = Op::vmaxps;
  return out_.emit(for_floats(op, type), size_in_bytes(type), {left, right},
                   {.reads = scalar_bytes(type)});
}

Id X86Selector::square_root(Operand value) {
  const Op op = for_floats(Op::vsqrtps, value.type);
  if (value.type.lanes > 1) return out_.emit(op, size_in_bytes(value.type), {value.id});
  return out_.emit(op, kLaneBytes, {value.id, value.id}, {.reads = scalar_bytes(value.type)});
}

Id X86Selector::multiply_add(std::span<const Operand> operands, Type type) {
  if (is_floating(type.dtype)) {
    return out_.emit(Op::fma, size_in_bytes(type), {operands[0].id, operands[1].id, operands[2].id},
                     {itemsize(type.dtype), scalar_bytes(type)});
  }
  return binary(Opcode::Add, type, binary(Opcode::Multiply, type, operands[0].id, operands[1].id),
                operands[2].id);
}

Id X86Selector::vector_binary(Opcode opcode, Type type, Id left, Id right) {
  const int size = itemsize(type.dtype);
  const auto emit = [&](Op family) {
    return out_.emit(family + size_rank(size), size_in_bytes(type), {left, right});
  };
  switch (opcode) {
    case Opcode::Add:
      return emit(Op::vpaddb);
    case Opcode::Subtract:
      return emit(Op::vpsubb);
    case Opcode::Multiply:
      return vector_multiply(type, left, right);
    case Opcode::Divide:
      return lane_by_lane(opcode, std::array{Operand{left, type}, Operand{right, type}}, type);
    case Opcode::Min:
    case Opcode::Max: {
      const bool is_min = opcode == Opcode::Min;
      if (size == 8 && !out_.has_avx512()) {
        return blend(compare(Opcode::Less, type, left, right), type, is_min ? left : right,
                     is_min ? right : left);
      }
      if (is_signed_integer(type.dtype)) return emit(is_min ? Op::vpminsb : Op::vpmaxsb);
      return emit(is_min ? Op::vpminub : Op::vpmaxub);
    }
    case Opcode::And:
    case Opcode::Or:
    case Opcode::Xor:
      return logic(opcode, type, left, right);
    case Opcode::ShiftLeft:
    case Opcode::ShiftRight:
      return vector_shift(opcode, type, left, right);
    default:
      throw std::logic_error(std::string(to_string(opcode)) + " does not take two vectors");
  }
}

bool X86Selector::fits_32_bits(Id longs) const {
  const auto is_small = [&](Id id) {
    return out_.known_splat(id, 8).value_or(UINT64_MAX) >> 32 == 0;
  };
  const Node node = out_.node(longs);
  return is_small(longs) || is(node, Op::vpmovzxdq) ||
         (is(node, Op::vpsrlq) && node.immediate >= 32) ||
         ((is(node, Op::vpand) || is(node, Op::vpandd)) && is_small(node.inputs[1]));
}

Id X86Selector::vector_multiply(Type type, Id left, Id right) {
  using enum Opcode;
  const int size = itemsize(type.dtype);
  const int width = size_in_bytes(type);
  if (size == 1) {
    // The even bytes are the low bytes of a 16-bit product, and the odd ones are made likewise.
    const Type words = paired(type);
    const Id even = with_constant(And, words, binary(Multiply, words, left, right), 0xff);
    const Id high = with_constant(ShiftRight, words, left, 8);
    const Id odd = binary(Multiply, words, high, with_constant(And, words, right, 0xff00));
    return binary(Or, words, even, odd);
  }
  const auto low_product = [&](Id a, Id b) { return out_.emit(Op::vpmuludq, width, {a, b}); };
  if (size == 8 && fits_32_bits(left) && fits_32_bits(right)) return low_product(left, right);
  if (size < 8 || out_.has_avx512()) {
    return out_.emit(Op::vpmullw + (size_rank(size) - 1), width, {left, right});
  }
  // Long multiplication in 32-bit digits.
  const Type longs = as(DType::UInt64, type);
  Id cross = bits(longs, 0);
  for (const auto& [whole, other] : {std::pair(left, right), std::pair(right, left)}) {
    if (fits_32_bits(whole)) continue;
    cross =
        binary(Add, longs, low_product(with_constant(ShiftRight, longs, whole, 32), other), cross);
  }
  const Id low = low_product(left, right);
  return binary(Add, longs, low, with_constant(ShiftLeft, longs, cross, 32));
}

Id X86Selector::vector_multiply_high(Type type, Id value, uint64_t factor) {
  const int size = itemsize(type.dtype);
  const int width = std::max(size_in_bytes(type), kLaneBytes);
  if (size == 2) return out_.emit(Op::vpmulhuw, width, {value, bits(type, factor)});
  if (size != 4) return kNone;
  const Type longs = paired(type);
  const auto product = [&](Id low) {
    return out_.emit(Op::vpmuludq, width, {low, bits(type, factor)});
  };
  const Id even = with_constant(Opcode::ShiftRight, longs, product(value), 32);
  const Id odd = product(with_constant(Opcode::ShiftRight, longs, value, 32));
  return shuffle_bytes(out_, even, odd, width, alternating(width, size));
}

Id X86Selector::vector_shift(Opcode opcode, Type type, Id value, Id counts) {
  using enum Opcode;
  const int size = itemsize(type.dtype);
  const int width = size_in_bytes(type);
  const bool is_arithmetic = opcode == ShiftRight && is_signed_integer(type.dtype);
  const std::optional<uint64_t> known = known_bits(counts, type);
  if (size < (out_.has_avx512() ? 2 : 4) && !known) {
    // A barrel shifter: one constant shift for each bit of the count.
    for (uint64_t step = 1; std::cmp_less(step, 8 * size); step *= 2) {
      const Id stays = with_constant(Equal, type, with_constant(And, type, counts, step), 0);
      value = blend(stays, type, value, with_constant(opcode, type, value, step));
    }
    return value;
  }
  // A larger count gives a lane that nothing uses, but must still be one that can be encoded.
  const uint64_t count = known.value_or(0) % (uint64_t{8} * size);
  if (is_arithmetic && size == 8 && count == 63 && !out_.has_avx512()) {
    return with_constant(Less, type, value, 0);
  }
  if (is_arithmetic && (size == 1 || (size == 8 && !out_.has_avx512()))) {
    // Flipping the shifted sign bit and subtracting it extends the sign.
    const Type magnitudes = as(unsigned_integer(size), type);
    const uint64_t top = uint64_t{1} << ((8 * size) - 1);
    const Id sign =
        known ? bits(type, top >> count) : binary(ShiftRight, magnitudes, bits(type, top), counts);
    const Id shifted = binary(ShiftRight, magnitudes, value, counts);
    return binary(Subtract, type, binary(Xor, type, shifted, sign), sign);
  }
  if (size == 1) {
    const Id words = with_constant(opcode, paired(type), value, count);
    return with_constant(And, type, words, opcode == ShiftLeft ? 0xffU << count : 0xffU >> count);
  }
  const int member = (opcode == ShiftLeft ? 0 : is_arithmetic ? 6 : 3) + size_rank(size) - 1;
  if (!known) return out_.emit(Op::vpsllvw + member, width, {value, counts});
  return out_.emit(Op::vpsllw + member, width, {value}, {static_cast<int64_t>(count)});
}

Id X86Selector::dot(std::span<const Operand> operands, Type type) {
  const auto [left, factors] = operands[0];
  const Id right = operands[1].id;
  const int width = size_in_bytes(type);
  const auto accumulate = [&](Op op) {
    return out_.emit(op, width, {operands[2].id, left, right});
  };
  if (itemsize(type.dtype) == 4 * itemsize(factors.dtype)) return accumulate(Op::vpdpbusd);
  if (factors.dtype == DType::BFloat16) return accumulate(Op::vdpbf16ps);
  if (factors.dtype == DType::Int16 && out_.has_vnni()) return accumulate(Op::vpdpwssd);
  const Op op = factors.dtype == DType::Int16 ? Op::vpmaddwd : Op::vpmaddubsw;
  return binary(Opcode::Add, type, out_.emit(op, width, {left, right}), operands[2].id);
}

}  // namespace quorem::codegen::x86
