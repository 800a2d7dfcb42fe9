#pragma once

// Xbyak would otherwise go by the processor that it is compiled for.
#define XBYAK64
#define XBYAK_NO_OP_NAMES
#include <xbyak/xbyak.h>

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "codegen/emit/native/allocation.h"
#include "codegen/emit/native/function.h"

namespace quorem::codegen::x86 {

using native::Place;
using native::Step;

/// A SIMD register of any width, as the type that every one of Xbyak's functions accepts.
struct Simd : Xbyak::Zmm {
  Simd(int number, int bytes) : Zmm(number) {
    if (bytes < 64) setKind(bytes == 32 ? YMM : XMM);
  }
};

inline Xbyak::Reg32e general(int number, int bytes) {
  return Xbyak::Reg32e(number, bytes == 8 ? 64 : 32);
}

/// A register or memory.
class AnyOperand {
 public:
  template <typename Held>
  explicit AnyOperand(const Held& held) : held_(held) {}
  const Xbyak::Operand& operator*() const {
    return *std::visit([](const auto& held) -> const Xbyak::Operand* { return &held; }, held_);
  }

 private:
  std::variant<Simd, Xbyak::Reg32e, Xbyak::Address> held_;
};

/// Xbyak's own allocator would make its buffer writable and executable.
class HeapAllocator : public Xbyak::Allocator {
  uint8_t* alloc(size_t size) override { return new uint8_t[size]; }
  void free(uint8_t* buffer) override { delete[] buffer; }
  bool useProtect() const override { return false; }
};

/// Xbyak's assembler, which writes to plain memory, with the operands of one function. Any step
/// may overwrite rax and the flags.
class Assembler : private HeapAllocator, public Xbyak::CodeGenerator {
 public:
  /// Starts with the vector constants and the tables that the steps read.
  Assembler(const native::Function& function, const native::Allocation& allocation);

  const native::Node& node_of(const Step& step) const { return function_.nodes[step.number]; }
  /// Stack that no value outlives a step in, as wide as any vector.
  Xbyak::RegExp temporary() const { return rsp + frame_bytes_; }

  /// The address of the step's own node.
  Xbyak::Address address(const Step& step, int bytes) const;
  /// The start of the Table that `node` names.
  Xbyak::Address table(const native::Node& node) const;
  /// `place` is not an integer constant.
  AnyOperand operand(const Step& step, const Place& place, int bytes) const;
  /// The value of `place`, if it is an integer constant.
  std::optional<int64_t> constant(const Place& place) const;
  void move(const Place& to, const Place& from, int bytes);
  /// Pads with no-ops to a multiple of `bytes` from the start.
  void pad_to(size_t bytes) { nop((bytes - (getSize() % bytes)) % bytes); }

 private:
  Xbyak::Address memory(const Place& place, int bytes) const;
  bool is_zero(const Place& constant) const;

  const native::Function& function_;
  int frame_bytes_;
  Xbyak::Label pool_;
  std::unordered_map<native::Id, int> offsets_in_pool_;
  std::unordered_map<int64_t, int> offsets_of_tables_;
};

/// Integer arithmetic, which is all that has the form General.
void encode_general(Assembler& assembler, const Step& step);
/// JumpIf and JumpUnless.
void encode_jump(Assembler& assembler, const Step& step, const Xbyak::Label& label);
/// All other instructions.
void encode_simd(Assembler& assembler, const Step& step);

}  // namespace quorem::codegen::x86
