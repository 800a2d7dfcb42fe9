#include <array>
#include <optional>
#include <stdexcept>
#include <utility>

#include "codegen/emit/x86/assembler.h"
#include "codegen/emit/x86/instructions.h"

namespace quorem::codegen::x86 {
namespace {

using native::Relation;

constexpr Place kRax{Place::Kind::Register, native::Bank::General, Xbyak::Operand::RAX};
constexpr Place kRdx{Place::Kind::Register, native::Bank::General, Xbyak::Operand::RDX};

/// A condition code, in its three instructions.
struct ConditionCode {
  void (Xbyak::CodeGenerator::*jump)(const Xbyak::Label&, Xbyak::CodeGenerator::LabelType);
  void (Xbyak::CodeGenerator::*set)(const Xbyak::Operand&);
  void (Xbyak::CodeGenerator::*move)(const Xbyak::Reg&, const Xbyak::Operand&);
};

#define CODE(cc) \
  ConditionCode { &Assembler::j##cc, &Assembler::set##cc, &Assembler::cmov##cc }
/// For each Relation: itself, its negation, and both with the operands swapped.
constexpr std::array<std::array<ConditionCode, 4>, 6> kConditionCodes{{
    {CODE(e), CODE(ne), CODE(e), CODE(ne)},
    {CODE(ne), CODE(e), CODE(ne), CODE(e)},
    {CODE(l), CODE(ge), CODE(g), CODE(le)},
    {CODE(le), CODE(g), CODE(ge), CODE(l)},
    {CODE(b), CODE(ae), CODE(a), CODE(be)},
    {CODE(be), CODE(a), CODE(ae), CODE(b)},
}};
#undef CODE

/// Encodes two-address instructions for inputs that may be anywhere, and a result that may share
/// the register of any of them.
class GeneralEncoder {
 public:
  GeneralEncoder(Assembler& assembler, const Step& step)
      : a_(assembler), step_(step), left_(step.inputs[0]), right_(step.inputs[1]) {}

  /// Sets the flags. Returns the condition code for `relation`, and that for its negation.
  std::pair<ConditionCode, ConditionCode> compare(Relation relation, int bytes) {
    const bool swaps = a_.constant(left_).has_value();
    if (swaps) std::swap(left_, right_);
    const auto known = small(right_);
    if (a_.constant(left_) || (!known && !left_.is_register() && !right_.is_register())) {
      left_ = in_rax(left_);
    }
    if (known) {
      a_.cmp(*operand(left_, bytes), *known);
    } else {
      const AnyOperand right = readable(right_, bytes, left_);
      a_.cmp(*operand(left_, bytes), *right);
    }
    const auto& codes = kConditionCodes.at(static_cast<size_t>(relation));
    return {codes.at(swaps ? 2 : 0), codes.at(swaps ? 3 : 1)};
  }

  void encode() {
    const native::Node& node = a_.node_of(step_);
    const int bytes = node.width;
    const auto op = static_cast<Op>(node.op);
    const Xbyak::Reg32e result = general(step_.result.number, bytes);
    switch (op) {
      case Op::add:
        if (adds_by_lea(bytes)) return;
        return in_place(bytes, true, [&](const auto& to, const auto& from) { a_.add(to, from); });
      case Op::subtract:
        return in_place(bytes, false, [&](const auto& to, const auto& from) { a_.sub(to, from); });
      case Op::bit_and:
        return in_place(bytes, true, [&](const auto& to, const auto& from) { a_.and_(to, from); });
      case Op::bit_or:
        return in_place(bytes, true, [&](const auto& to, const auto& from) { a_.or_(to, from); });
      case Op::bit_xor:
        return in_place(bytes, true, [&](const auto& to, const auto& from) { a_.xor_(to, from); });
      case Op::multiply:
        return multiply(bytes);
      case Op::shl:
      case Op::shr:
      case Op::sar:
      case Op::bzhi:
        return shift(op, bytes);
      case Op::lea:
        return a_.lea(result, a_.address(step_, bytes));
      case Op::extend:
        return extend(node);
      case Op::divide:
      case Op::multiply_high:
        return in_rdx_and_rax(op, bytes);
      case Op::setcc:
        (a_.*compare(static_cast<Relation>(node.immediate), node.reads).first.set)(a_.al);
        return a_.movzx(result, a_.al);
      case Op::cmov:
        return select(node);
      default:
        throw std::logic_error("an instruction has the form General, and no encoder");
    }
  }

 private:
  AnyOperand operand(const Place& place, int bytes) const {
    return a_.operand(step_, place, bytes);
  }

  /// The immediate operand for `place`, if it is a constant that has one.
  std::optional<uint32_t> small(const Place& place) const {
    const std::optional<int64_t> value = a_.constant(place);
    if (!value || !std::in_range<int32_t>(*value)) return std::nullopt;
    return static_cast<uint32_t>(*value);
  }

  Place in_rax(const Place& place) {
    a_.move(kRax, place, 8);
    return kRax;
  }

  /// `place` as a register or memory. A constant goes to rax, or to the stack if `beside` is there.
  AnyOperand readable(const Place& place, int bytes, const Place& beside = {}) {
    const std::optional<int64_t> value = a_.constant(place);
    if (!value) return operand(place, bytes);
    if (beside != kRax) return operand(in_rax(place), bytes);
    a_.mov(a_.dword[a_.temporary()], static_cast<uint64_t>(int64_t{static_cast<int32_t>(*value)}));
    a_.mov(a_.dword[a_.temporary() + 4], static_cast<uint64_t>(*value >> 32));
    return AnyOperand(Xbyak::Address(8 * bytes, false, a_.temporary()));
  }

  bool adds_by_lea(int bytes) {
    const auto known = small(right_);
    if (!left_.is_register() || left_ == step_.result || right_ == step_.result ||
        (!known && !right_.is_register())) {
      return false;
    }
    const Xbyak::RegExp addend = known ? Xbyak::RegExp(static_cast<size_t>(*a_.constant(right_)))
                                       : Xbyak::RegExp(Xbyak::Reg64(right_.number));
    a_.lea(general(step_.result.number, bytes), a_.ptr[Xbyak::Reg64(left_.number) + addend]);
    return true;
  }

  void in_place(int bytes, bool commutes, const auto& instruction) {
    if (right_ == step_.result && commutes) std::swap(left_, right_);
    if (right_ == step_.result && left_ != right_) right_ = in_rax(right_);
    a_.move(step_.result, left_, 8);
    const Xbyak::Reg32e result = general(step_.result.number, bytes);
    if (const auto known = small(right_)) return instruction(result, *known);
    instruction(result, *readable(right_, bytes));
  }

  void multiply(int bytes) {
    const Xbyak::Reg32e result = general(step_.result.number, bytes);
    if (const auto known = small(right_)) {
      return a_.imul(result, *readable(left_, bytes), static_cast<int>(*known));
    }
    if (right_ == step_.result) std::swap(left_, right_);
    a_.move(step_.result, left_, 8);
    a_.imul(result, *readable(right_, bytes));
  }

  void shift(Op op, int bytes) {
    const Xbyak::Reg32e result = general(step_.result.number, bytes);
    if (const auto known = small(right_); known && op != Op::bzhi) {
      const auto count = static_cast<int>(*known % (8 * bytes));
      a_.move(step_.result, left_, 8);
      if (op == Op::shl) return a_.shl(result, count);
      return op == Op::shr ? a_.shr(result, count) : a_.sar(result, count);
    }
    if (!right_.is_register()) right_ = in_rax(right_);
    const Xbyak::Reg32e count = general(right_.number, bytes);
    const AnyOperand value = readable(left_, bytes, right_);
    if (op == Op::bzhi) return a_.bzhi(result, *value, count);
    if (op == Op::shl) return a_.shlx(result, *value, count);
    op == Op::shr ? a_.shrx(result, *value, count) : a_.sarx(result, *value, count);
  }

  void extend(const native::Node& node) {
    if (!left_.is_register()) left_ = in_rax(left_);
    const Xbyak::Reg source = Xbyak::Reg64(left_.number).changeBit(8 * node.reads);
    const bool is_signed = node.immediate != 0;
    const Xbyak::Reg32 result(step_.result.number);
    if (node.reads < 4) return is_signed ? a_.movsx(result, source) : a_.movzx(result, source);
    is_signed ? a_.movsxd(result.cvt64(), source) : a_.mov(result, source);
  }

  void in_rdx_and_rax(Op op, int bytes) {
    const Xbyak::Address saved = a_.qword[a_.temporary() + 8];
    a_.mov(saved, a_.rdx);
    in_rax(left_);
    const AnyOperand right = right_ == kRdx
                                 ? AnyOperand(Xbyak::Address(8 * bytes, false, a_.temporary() + 8))
                                 : readable(right_, bytes, kRax);
    if (op == Op::divide) {
      a_.xor_(a_.edx, a_.edx);
      a_.div(*right);
    } else {
      a_.mul(*right);
    }
    a_.move(step_.result, op == Op::divide ? kRax : kRdx, 8);
    if (step_.result != kRdx) a_.mov(a_.rdx, saved);
  }

  void select(const native::Node& node) {
    auto [holds, fails] = compare(static_cast<Relation>(node.immediate), node.reads);
    Place taken = step_.inputs[2];
    Place otherwise = step_.inputs[3];
    if (taken == step_.result) {
      std::swap(taken, otherwise);
      holds = fails;
    }
    a_.move(step_.result, otherwise, 8);
    (a_.*holds.move)(general(step_.result.number, node.width), *readable(taken, node.width));
  }

  Assembler& a_;
  const Step& step_;
  Place left_;
  Place right_;
};

}  // namespace

void encode_general(Assembler& assembler, const Step& step) {
  GeneralEncoder(assembler, step).encode();
}

void encode_jump(Assembler& assembler, const Step& step, const Xbyak::Label& label) {
  const auto [holds, fails] = GeneralEncoder(assembler, step).compare(step.relation, step.bytes);
  // Only a jump backwards can know that it is short.
  if (step.kind == Step::Kind::JumpIf) return (assembler.*holds.jump)(label, Assembler::T_AUTO);
  (assembler.*fails.jump)(label, Assembler::T_NEAR);
}

}  // namespace quorem::codegen::x86
