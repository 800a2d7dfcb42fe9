#include <stdexcept>
#include <string>
#include <utility>

#include "codegen/emit/x86/x86_selector.h"

namespace quorem::codegen::x86 {
namespace {

using native::Relation;

int general_width(DType dtype) { return itemsize(dtype) == 8 ? 8 : 4; }

native::Test test_for(Opcode opcode, DType dtype, Id left, Id right) {
  const bool is_signed = is_signed_integer(dtype);
  Relation relation = is_signed ? Relation::Less : Relation::Below;
  if (opcode == Opcode::Equal) relation = Relation::Equal;
  if (opcode == Opcode::NotEqual) relation = Relation::NotEqual;
  if (opcode == Opcode::LessEqual)
    relation = is_signed ? Relation::LessEqual : Relation::BelowEqual;
  return {relation, static_cast<uint8_t>(general_width(dtype)), left, right};
}

}  // namespace

Id X86Selector::wrapped(Id value, DType dtype) {
  if (itemsize(dtype) >= 4) return value;
  return out_.emit(Op::extend, 4, {value}, {is_signed_integer(dtype), itemsize(dtype)});
}

native::Test X86Selector::test(Id condition) {
  const Node node = out_.node(condition);
  if (!is(node, Op::setcc)) return {Relation::NotEqual, 4, condition, out_.integer(0)};
  return {static_cast<Relation>(node.immediate), node.reads, node.inputs[0], node.inputs[1]};
}

Id X86Selector::scalar_select(const native::Test& test, DType dtype, Id taken, Id otherwise) {
  return out_.emit(Op::cmov, general_width(dtype), {test.left, test.right, taken, otherwise},
                   {static_cast<int64_t>(test.relation), test.bytes});
}

Id X86Selector::scalar_binary(Opcode opcode, DType dtype, Id left, Id right) {
  const int width = general_width(dtype);
  const auto emit = [&](Op op) { return out_.emit(op, width, {left, right}); };
  if (is_comparison(opcode)) {
    const native::Test test = test_for(opcode, dtype, left, right);
    return out_.emit(Op::setcc, 4, {left, right}, {static_cast<int64_t>(test.relation), width});
  }
  switch (opcode) {
    case Opcode::Add: {
      const Node shift = out_.node(right);
      const auto count =
          is(shift, Op::shl) ? out_.builder().known_integer(shift.inputs[1]) : std::nullopt;
      // A shift from further out has left a loop, and is better added as it is.
      if (width == 4 || !count || shift.width != 8 || *count > 3 ||
          out_.builder().depth(right) < out_.builder().depth(left)) {
        return wrapped(emit(Op::add), dtype);
      }
      Node sum = Writer::make(Op::lea, width, {});
      sum.address = {.base = left, .index = shift.inputs[0], .scale = 1 << *count};
      return out_.builder().add(sum);
    }
    case Opcode::Subtract:
      return wrapped(emit(Op::subtract), dtype);
    case Opcode::Multiply:
      return wrapped(emit(Op::multiply), dtype);
    case Opcode::Divide: {
      Node quotient = Writer::make(Op::divide, width, {left, right});
      quotient.kind = Node::Kind::Guarded;
      return out_.builder().add(quotient);
    }
    case Opcode::Min:
      return scalar_select(test_for(Opcode::Less, dtype, left, right), dtype, left, right);
    case Opcode::Max:
      return scalar_select(test_for(Opcode::Less, dtype, right, left), dtype, left, right);
    case Opcode::And:
      return emit(Op::bit_and);
    case Opcode::Or:
      return emit(Op::bit_or);
    case Opcode::Xor:
      return emit(Op::bit_xor);
    case Opcode::ShiftLeft:
      return wrapped(emit(Op::shl), dtype);
    case Opcode::ShiftRight:
      return emit(is_signed_integer(dtype) ? Op::sar : Op::shr);
    default:
      throw std::logic_error(std::string(to_string(opcode)) + " does not take two integers");
  }
}

Id X86Selector::scalar_convert(Id value, DType from, DType to) {
  if (const auto known = known_bits(value, {from})) {
    return bits({to}, static_cast<uint64_t>(Literal{from, *known}.to_integer()));
  }
  if (itemsize(to) == 8 && itemsize(from) < 8) {
    return out_.emit(Op::extend, 8, {value}, {is_signed_integer(from), 4});
  }
  const bool fits = from == to || (itemsize(from) < itemsize(to) &&
                                   (is_signed_integer(to) || !is_signed_integer(from)));
  return fits ? value : wrapped(value, to);
}

Id X86Selector::scalar_multiply_high(DType dtype, Id value, uint64_t factor) {
  constexpr Type kLong{DType::UInt64};
  if (itemsize(dtype) == 8) return out_.emit(Op::multiply_high, 8, {value, bits(kLong, factor)});
  const Id product =
      with_constant(Opcode::Multiply, kLong, scalar_convert(value, dtype, kLong.dtype), factor);
  return with_constant(Opcode::ShiftRight, kLong, product, uint64_t{8} * itemsize(dtype));
}

}  // namespace quorem::codegen::x86
