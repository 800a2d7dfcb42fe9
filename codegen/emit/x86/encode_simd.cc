#include <array>
#include <stdexcept>
#include <utility>

#include "codegen/emit/x86/assembler.h"
#include "codegen/emit/x86/instructions.h"

namespace quorem::codegen::x86 {
namespace {

using native::Bank;
using ThreeOperands = void (Xbyak::CodeGenerator::*)(const Xbyak::Xmm&, const Xbyak::Xmm&,
                                                     const Xbyak::Operand&);

#define FMA(order)                                                                              \
  {&Assembler::vfmadd##order##ps, &Assembler::vfmadd##order##pd, &Assembler::vfmadd##order##ss, \
   &Assembler::vfmadd##order##sd}
/// By order of operands, and then by type.
constexpr std::array<std::array<ThreeOperands, 4>, 3> kMultiplyAdds{{FMA(231), FMA(213), FMA(132)}};
#undef FMA

class SimdEncoder {
 public:
  SimdEncoder(Assembler& assembler, const Step& step)
      : a_(assembler), step_(step), node_(assembler.node_of(step)), inputs_(step.inputs) {}

  void encode() {
    switch (static_cast<Op>(node_.op)) {
#define INSTRUCTION(name, mnemonic, form) \
  case Op::name:                          \
    return with_operands<Form::form>([&](const auto&... operands) { a_.mnemonic(operands...); });
#define SEQUENCE(name, form)
#include "codegen/emit/x86/instructions.def"
      default:
        sequence();
    }
  }

 private:
  Simd result() const { return {step_.result.number, node_.width}; }
  Simd vector(int input) const { return {inputs_.at(input).number, node_.width}; }
  /// An input that is `reads` bytes wide.
  Simd source(int input) const { return {inputs_.at(input).number, node_.reads}; }
  AnyOperand any(int input) const { return a_.operand(step_, inputs_.at(input), node_.reads); }
  Xbyak::Opmask mask(int input) const { return Xbyak::Opmask(inputs_.at(input).number); }
  Xbyak::Opmask mask_result() const { return Xbyak::Opmask(step_.result.number); }
  uint8_t immediate() const { return static_cast<uint8_t>(node_.immediate); }
  Xbyak::Address address() const { return a_.address(step_, node_.reads); }

  template <Form kForm>
  void with_operands(const auto& instruction) {
    using enum Form;
    if (kForm == Commutative && !inputs_[0].is_register()) std::swap(inputs_[0], inputs_[1]);
    if constexpr (kForm == Unary) instruction(result(), *any(0));
    if constexpr (kForm == UnaryImmediate) instruction(result(), *any(0), immediate());
    if constexpr (kForm == InRegister) instruction(result(), source(0));
    if constexpr (kForm == InRegisterImmediate) instruction(result(), source(0), immediate());
    if constexpr (kForm == Binary || kForm == Commutative)
      instruction(result(), vector(0), *any(1));
    if constexpr (kForm == BinaryImmediate) instruction(result(), vector(0), *any(1), immediate());
    if constexpr (kForm == Accumulate) instruction(result(), vector(1), *any(2));
    if constexpr (kForm == Blend) instruction(result(), vector(0), *any(1), vector(2));
    if constexpr (kForm == BlendByMask) instruction(result() | mask(2), vector(0), *any(1));
    if constexpr (kForm == CompareToMask)
      instruction(mask_result(), vector(0), *any(1), immediate());
    if constexpr (kForm == ToMask) instruction(mask_result(), vector(0));
    if constexpr (kForm == FromMask) instruction(result(), mask(0));
    if constexpr (kForm == OnMasks) instruction(mask_result(), mask(0), mask(1));
    if constexpr (kForm == ToGeneral) instruction(Xbyak::Reg64(step_.result.number), source(0));
    if constexpr (kForm == ToGeneralImmediate) {
      instruction(general(step_.result.number, node_.width), source(0), immediate());
    }
  }

  /// The form of FMA is the one that overwrites the input that shares the result's register, and
  /// reads the one that is in memory last.
  void multiply_add() {
    const int type = (node_.immediate == 8 ? 1 : 0) + (node_.reads < kLaneBytes ? 2 : 0);
    const auto emit = [&](int order, int middle, int last) {
      (a_.*kMultiplyAdds.at(order).at(type))(result(), vector(middle), *any(last));
    };
    if (inputs_[2] == step_.result) return inputs_[0].is_register() ? emit(0, 0, 1) : emit(0, 1, 0);
    const int factor = inputs_[0] == step_.result ? 1 : 0;
    inputs_.at(factor).is_register() ? emit(1, factor, 2) : emit(2, 2, factor);
  }

  void permute_two() {
    const bool is_words = node_.immediate == 2;
    if (inputs_[0] == step_.result) {
      return is_words ? a_.vpermt2w(result(), vector(1), *any(2))
                      : a_.vpermt2d(result(), vector(1), *any(2));
    }
    is_words ? a_.vpermi2w(result(), vector(0), *any(2))
             : a_.vpermi2d(result(), vector(0), *any(2));
  }

  void load_general(const Xbyak::Address& from, bool is_signed) {
    const int bytes = static_cast<int>(from.getBit()) / 8;
    const Xbyak::Reg32e to = general(step_.result.number, bytes);
    if (bytes >= 4) return a_.mov(to, from);
    is_signed ? a_.movsx(to, from) : a_.movzx(to, from);
  }

  /// AVX-512's move under a mask, in either direction.
  void move_masked(const auto& to, const auto& from) {
    if (node_.immediate == 1) return a_.vmovdqu8(to, from);
    if (node_.immediate == 2) return a_.vmovdqu16(to, from);
    node_.immediate == 4 ? a_.vmovdqu32(to, from) : a_.vmovdqu64(to, from);
  }

  void store() {
    if (inputs_[0].bank == Bank::General) {
      return a_.mov(address(), Xbyak::Reg64(inputs_[0].number).changeBit(8 * node_.reads));
    }
    if (node_.reads == 4) return a_.vmovss(address(), vector(0));
    node_.reads == 8 ? a_.vmovsd(address(), vector(0)) : a_.vmovups(address(), vector(0));
  }

  /// A non-temporal store faults unless it is aligned.
  void store_streaming() {
    Xbyak::Label unaligned;
    Xbyak::Label done;
    a_.lea(a_.rax, address());
    a_.test(a_.al, node_.width - 1);
    a_.jnz(unaligned, Assembler::T_SHORT);
    a_.vmovntps(a_.ptr[a_.rax], vector(0));
    a_.jmp(done, Assembler::T_SHORT);
    a_.L(unaligned);
    a_.vmovups(a_.ptr[a_.rax], vector(0));
    a_.L(done);
  }

  /// The lane's number is masked, since a node that has left its branch may get any.
  void extract_any_lane() {
    const auto size = static_cast<int>(node_.immediate);
    a_.vmovups(a_.ptr[a_.temporary()], source(0));
    a_.mov(a_.eax, Xbyak::Reg32(inputs_[1].number));
    a_.and_(a_.eax, (node_.reads / size) - 1);
    load_general(Xbyak::Address(8 * size, false, a_.temporary() + (a_.rax * size)), false);
  }

  /// The instruction clears its mask, which is set again for whatever reads it next.
  void gather() {
    a_.lea(a_.rax, a_.table(node_));
    const Xbyak::Address words = a_.ptr[a_.rax + (vector(1) * 4)];
    if (inputs_[2].bank == Bank::Vector) {
      a_.vpgatherdd(result(), words, vector(2));
      return a_.vpcmpeqd(vector(2), vector(2), vector(2));
    }
    a_.vpgatherdd(result() | mask(2), words);
    a_.kxnorq(mask(2), a_.k0, a_.k0);
  }

  void sequence() {
    const Xbyak::Reg64 general_result(step_.result.number);
    switch (static_cast<Op>(node_.op)) {
      case Op::fma:
        return multiply_add();
      case Op::permute_two:
        return permute_two();
      case Op::general_to_mask:
        return a_.kmovq(mask_result(), Xbyak::Reg64(inputs_[0].number));
      case Op::mask_to_general:
        return a_.kmovq(general_result, mask(0));
      case Op::mask_to_bool:
        if (inputs_[0].bank == Bank::Mask) return a_.kmovw(general_result.cvt32(), mask(0));
        a_.vmovd(general_result.cvt32(), vector(0));
        return a_.and_(general_result.cvt32(), 1);
      case Op::general_to_vector:
        if (node_.reads == 4) return a_.vmovd(result(), *any(0));
        if (!inputs_[0].is_register()) return a_.vmovq(result(), (*any(0)).getAddress());
        return a_.vmovq(result(), Xbyak::Reg64(inputs_[0].number));
      case Op::vector_to_general:
        if (node_.reads == 4) return a_.vmovd(general_result.cvt32(), source(0));
        return a_.vmovq(general_result, source(0));
      case Op::extract_any_lane:
        return extract_any_lane();
      case Op::load_vector:
        if (node_.reads == 4) return a_.vmovss(result(), address());
        return node_.reads == 8 ? a_.vmovsd(result(), address()) : a_.vmovups(result(), address());
      case Op::load_masked:
        if (inputs_[0].bank == Bank::Vector) return a_.vmaskmovps(result(), vector(0), address());
        return move_masked(result() | mask(0) | a_.T_z, address());
      case Op::load_general:
        return load_general(address(), node_.immediate != 0);
      case Op::store:
        return store();
      case Op::store_masked:
        if (inputs_[1].bank == Bank::Vector) return a_.vmaskmovps(address(), vector(1), vector(0));
        return move_masked(address() | mask(1), vector(0));
      case Op::store_streaming:
        return store_streaming();
      case Op::table_address:
        return a_.lea(general_result, a_.table(node_));
      case Op::gather:
        return gather();
      case Op::prefetch:
        return a_.prefetcht0(address());
      default:
        throw std::logic_error("a sequence of instructions has no encoder");
    }
  }

  Assembler& a_;
  const Step& step_;
  const native::Node& node_;
  std::array<Place, 4> inputs_;
};

}  // namespace

void encode_simd(Assembler& assembler, const Step& step) { SimdEncoder(assembler, step).encode(); }

}  // namespace quorem::codegen::x86
