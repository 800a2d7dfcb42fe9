#include "codegen/emit/x86/encoder.h"

#include <algorithm>
#include <array>
#include <vector>

#include "codegen/emit/x86/assembler.h"
#include "codegen/emit/x86/instructions.h"

namespace quorem::codegen::x86 {
namespace {

constexpr std::array<int, 5> kArguments{Xbyak::Operand::RDI, Xbyak::Operand::RSI,
                                        Xbyak::Operand::RDX, Xbyak::Operand::RCX,
                                        Xbyak::Operand::R8};
constexpr std::array<int, 6> kCalleeSaved{Xbyak::Operand::RBX, Xbyak::Operand::RBP,
                                          Xbyak::Operand::R12, Xbyak::Operand::R13,
                                          Xbyak::Operand::R14, Xbyak::Operand::R15};
constexpr int kWidest = sizeof(native::Bytes);

/// The frame holds the allocator's slots, then the assembler's temporary, and then the old rsp.
Xbyak::Address saved_stack_pointer(Assembler& a) { return a.qword[a.temporary() + kWidest]; }

void enter(Assembler& a, int frame_bytes) {
  constexpr int kPage = 4096;
  for (const int number : kCalleeSaved) a.push(Xbyak::Reg64(number));
  a.mov(a.rax, a.rsp);
  a.and_(a.rsp, -kWidest);
  // A stack probe for each page, so that a large frame cannot step over the guard page.
  for (int rest = frame_bytes + (2 * kWidest); rest > 0; rest -= kPage) {
    a.sub(a.rsp, std::min(rest, kPage));
    if (rest > kPage) a.mov(a.qword[a.rsp], a.rax);
  }
  a.mov(saved_stack_pointer(a), a.rax);
}

void leave(Assembler& a, bool has_streamed) {
  if (has_streamed) a.sfence();
  a.vzeroupper();
  a.mov(a.rsp, saved_stack_pointer(a));
  for (auto number = kCalleeSaved.rbegin(); number != kCalleeSaved.rend(); ++number) {
    a.pop(Xbyak::Reg64(*number));
  }
  a.ret();
}

}  // namespace

native::RegisterFile register_file(const Target& target) {
  const bool has_avx512 = target.instructions == InstructionSet::Avx512;
  // The encoder keeps rax, and k0 cannot be a mask.
  return {{0xffffU & ~(1U << Xbyak::Operand::RAX) & ~(1U << Xbyak::Operand::RSP),
           has_avx512 ? ~0U : 0xffffU, 0xfe},
          kArguments};
}

MachineCode encode(const native::Function& function, const native::Allocation& allocation) {
  Assembler a(function, allocation);
  const size_t entry = a.getSize();
  enter(a, allocation.frame_bytes);
  std::vector<Xbyak::Label> labels(allocation.labels);
  bool has_streamed = false;
  for (const Step& step : allocation.steps) {
    switch (step.kind) {
      case Step::Kind::Operate:
        has_streamed |= is(a.node_of(step), Op::store_streaming);
        (kForms.at(a.node_of(step).op) == Form::General ? encode_general : encode_simd)(a, step);
        break;
      case Step::Kind::Move:
        a.move(step.result, step.inputs[0], step.bytes);
        break;
      case Step::Kind::AlignedLabel:
        a.pad_to(32);
        [[fallthrough]];
      case Step::Kind::Label:
        a.L(labels[step.number]);
        break;
      case Step::Kind::Jump:
        a.jmp(labels[step.number], Assembler::T_NEAR);
        break;
      default:
        encode_jump(a, step, labels[step.number]);
    }
  }
  leave(a, has_streamed);
  a.ready();
  return {{a.getCode(), a.getCode() + a.getSize()}, entry};
}

}  // namespace quorem::codegen::x86
