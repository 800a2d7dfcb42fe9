#include "codegen/emit/x86/x86_selector.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/numeric/int128.h"

namespace quorem::codegen::x86 {

Node X86Selector::register_for(Type type) const {
  if (is_general(type)) return {.bank = native::Bank::General, .width = 8};
  return {.bank = native::Bank::Vector,
          .width = static_cast<uint8_t>(std::max(size_in_bytes(type), kLaneBytes))};
}

Id X86Selector::constant(const Literal& literal, int lanes) {
  const Type type{literal.dtype, lanes};
  const int size = itemsize(type.dtype);
  if (!is_general(type)) return out_.splat(size_in_bytes(type), size, literal.bits);
  // A 32-bit value is held as the immediate operand that stands for it.
  const bool extends_sign = size == 4 || is_signed_integer(type.dtype);
  const int spare = 64 - (8 * size);
  const uint64_t high = literal.bits << spare;
  return out_.integer(extends_sign ? static_cast<int64_t>(high) >> spare
                                   : static_cast<int64_t>(high >> spare));
}

std::optional<uint64_t> X86Selector::known_bits(Id id, Type type) const {
  const int size = itemsize(type.dtype);
  if (!is_general(type)) return out_.known_splat(id, size);
  const std::optional<int64_t> value = out_.builder().known_integer(id);
  if (!value) return std::nullopt;
  return static_cast<uint64_t>(*value) & low_bits(8 * size);
}

// Granlund and Montgomery's division by an invariant integer, for any dividend.
Id X86Selector::divide_by_constant(Type type, Id dividend, uint64_t divisor) {
  const int shift = static_cast<int>(std::bit_width(divisor - 1));
  const absl::uint128 excess = (absl::uint128(1) << shift) - divisor;
  const uint64_t factor = absl::Uint128Low64((excess << (8 * itemsize(type.dtype))) / divisor) + 1;
  const Id high = is_general(type) ? scalar_multiply_high(type.dtype, dividend, factor)
                                   : vector_multiply_high(type, dividend, factor);
  if (high == kNone) return kNone;
  const Id rest =
      with_constant(Opcode::ShiftRight, type, binary(Opcode::Subtract, type, dividend, high), 1);
  return with_constant(Opcode::ShiftRight, type, binary(Opcode::Add, type, high, rest), shift - 1);
}

// Identities and strength reduction by a constant on the right, all of which keep every bit.
Id X86Selector::simplified(Opcode opcode, Type type, Id left, Id right) {
  using enum Opcode;
  const std::optional<uint64_t> known = known_bits(right, type);
  if (!known) return kNone;
  if (is_floating(type.dtype)) {
    const double value = Literal{type.dtype, *known}.to_double();
    int exponent = 0;
    const bool has_reciprocal = std::abs(std::frexp(value, &exponent)) == 0.5 &&
                                std::abs(exponent) < exponent_bias(type.dtype);
    if (opcode == Divide && has_reciprocal)
      return binary(Multiply, type, left, real(type, 1 / value));
    return opcode == Multiply && value == 1 ? left : kNone;
  }
  switch (opcode) {
    case Add:
    case Subtract:
    case Or:
    case Xor:
    case ShiftLeft:
    case ShiftRight:
      return *known == 0 ? left : kNone;
    case Multiply:
    case Divide:
      if (std::has_single_bit(*known)) {
        return with_constant(opcode == Multiply ? ShiftLeft : ShiftRight, type, left,
                             std::countr_zero(*known));
      }
      return opcode == Divide && *known != 0 ? divide_by_constant(type, left, *known) : kNone;
    default:
      return kNone;
  }
}

Id X86Selector::binary(Opcode opcode, Type type, Id left, Id right) {
  using enum Opcode;
  const bool commutes =
      opcode == Add || opcode == Multiply || opcode == And || opcode == Or || opcode == Xor;
  if (commutes && out_.builder()[left].kind == Node::Kind::Constant) std::swap(left, right);
  if (const Id result = simplified(opcode, type, left, right); result != kNone) return result;
  if (is_general(type)) return scalar_binary(opcode, type.dtype, left, right);
  if (is_comparison(opcode)) return compare(opcode, type, left, right);
  return is_floating(type.dtype) ? float_binary(opcode, type, left, right)
                                 : vector_binary(opcode, type, left, right);
}

Id X86Selector::lane_by_lane(Opcode opcode, std::span<const Operand> operands, Type type) {
  std::vector<Operand> results;
  for (int lane = 0; lane < type.lanes; ++lane) {
    std::vector<Operand> scalars;
    for (const Operand& operand : operands) {
      scalars.push_back({extract(operand, out_.integer(lane)), {operand.type.dtype}});
    }
    results.push_back({apply(opcode, scalars, {type.dtype}), {type.dtype}});
  }
  return build(results, type);
}

Id X86Selector::apply(Opcode opcode, std::span<const Operand> operands, Type type) {
  const Operand first = operands[0];
  switch (opcode) {
    case Opcode::MultiplyAdd:
      return multiply_add(operands, type);
    case Opcode::SquareRoot:
      return square_root(first);
    case Opcode::Select:
      return select(first, type, operands[1].id, operands[2].id);
    case Opcode::Convert:
      return convert(first, type.dtype);
    case Opcode::Bitcast:
      if (!is_general(type)) return to_vector(first);
      return is_general(first.type) ? wrapped(first.id, type.dtype) : to_general(first.id, type);
    case Opcode::Broadcast:
      return type.lanes == 1 ? first.id : broadcast(first, type);
    case Opcode::Build:
      return type.lanes == 1 ? first.id : build(operands, type);
    case Opcode::Dot:
      return dot(operands, type);
    case Opcode::Lookup:
      return out_.emit(Op::vpshufb, size_in_bytes(type), {first.id, operands[1].id});
    case Opcode::Any:
      return first.type.lanes == 1 ? first.id : any(first);
    default:
      return binary(opcode, first.type, first.id, operands[1].id);
  }
}

}  // namespace quorem::codegen::x86
