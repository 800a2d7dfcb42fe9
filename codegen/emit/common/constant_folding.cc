#include "codegen/emit/common/constant_folding.h"

#include <cstdint>

namespace quorem::codegen {
namespace {

bool is_less(const Literal& left, const Literal& right) {
  if (is_floating(left.dtype)) return left.to_double() < right.to_double();
  return is_signed_integer(left.dtype) ? left.to_integer() < right.to_integer()
                                       : left.bits < right.bits;
}

bool holds(Opcode comparison, const Literal& left, const Literal& right) {
  const bool is_equal =
      is_floating(left.dtype) ? left.to_double() == right.to_double() : left.bits == right.bits;
  if (comparison == Opcode::Equal || comparison == Opcode::NotEqual) {
    return is_equal == (comparison == Opcode::Equal);
  }
  return is_less(left, right) || (is_equal && comparison == Opcode::LessEqual);
}

}  // namespace

std::optional<Literal> fold(Opcode opcode, std::span<const Literal> operands, DType result) {
  const Literal& left = operands.front();
  const Literal& right = operands.back();
  const auto wrapped = [&](uint64_t bits) {
    return Literal::from_integer(result, static_cast<int64_t>(bits));
  };
  if (is_comparison(opcode)) return wrapped(holds(opcode, left, right) ? UINT64_MAX : 0);
  if (opcode == Opcode::Broadcast) return left;
  if (opcode == Opcode::Bitcast && itemsize(left.dtype) == itemsize(result)) {
    return Literal{result, left.bits};
  }
  if (is_floating(left.dtype) || is_floating(result)) return std::nullopt;
  const uint64_t count = right.bits % (uint64_t{8} * itemsize(result));
  switch (opcode) {
    case Opcode::Add:
      return wrapped(left.bits + right.bits);
    case Opcode::Subtract:
      return wrapped(left.bits - right.bits);
    case Opcode::Multiply:
      return wrapped(left.bits * right.bits);
    case Opcode::Min:
      return is_less(left, right) ? left : right;
    case Opcode::Max:
      return is_less(right, left) ? left : right;
    case Opcode::And:
      return wrapped(left.bits & right.bits);
    case Opcode::Or:
      return wrapped(left.bits | right.bits);
    case Opcode::Xor:
      return wrapped(left.bits ^ right.bits);
    case Opcode::ShiftLeft:
      return wrapped(left.bits << count);
    case Opcode::ShiftRight:
      return wrapped(is_signed_integer(result) ? static_cast<uint64_t>(left.to_integer() >> count)
                                               : left.bits >> count);
    case Opcode::Convert:
    case Opcode::Any:
      return Literal::from_integer(result, left.to_integer());
    default:
      return std::nullopt;
  }
}

}  // namespace quorem::codegen
