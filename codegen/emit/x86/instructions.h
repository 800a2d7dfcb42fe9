#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "codegen/emit/native/function.h"

namespace quorem::codegen::x86 {

/// An instruction's operands. `r` is a register and `m` a register or memory, of `reads` bytes. The
/// result comes first, and is a vector unless the form's name says otherwise.
enum class Form : uint8_t {
  Unary,                // r, m
  UnaryImmediate,       // r, m, imm
  InRegister,           // r, r
  InRegisterImmediate,  // r, r, imm
  Binary,               // r, r, m
  Commutative,          // The same, with the inputs in either order.
  BinaryImmediate,      // r, r, m, imm
  Accumulate,           // r, r, m, where the result is also the first input.
  FusedMultiplyAdd,     // a*b + c, overwriting any of them, and with any of them in memory.
  PermuteTwo,           // Overwrites either of its first two inputs.
  Blend,                // r, r, m, r
  BlendByMask,          // r{k}, r, m
  CompareToMask,        // k, r, m, imm
  ToMask,               // k, r
  FromMask,             // r, k
  OnMasks,              // k, k, k
  ToGeneral,            // r, r
  ToGeneralImmediate,   // r, r, imm
  General,              // Integer arithmetic, whose inputs may be anywhere.
  Effect,               // No result.
};

enum class Op : uint16_t {
#define INSTRUCTION(name, mnemonic, form) name,
#define SEQUENCE(name, form) name,
#include "codegen/emit/x86/instructions.def"
};

constexpr auto kForms = std::to_array<Form>({
#define INSTRUCTION(name, mnemonic, form) Form::form,
#define SEQUENCE(name, form) Form::form,
#include "codegen/emit/x86/instructions.def"
});

/// A later member of an instruction's family.
constexpr Op operator+(Op first, int distance) {
  return static_cast<Op>(static_cast<int>(first) + distance);
}

/// 0 to 3, for 1 to 8 bytes.
constexpr int size_rank(int bytes) { return std::countr_zero(static_cast<unsigned>(bytes)); }

/// `count` ones, from 0 to 64.
constexpr uint64_t low_bits(int count) { return count == 0 ? 0 : UINT64_MAX >> (64 - count); }

/// The bytes of an xmm register, which is also the *lane* that most shuffles stay within.
constexpr int kLaneBytes = 16;

constexpr bool is(const native::Node& node, Op op) {
  return node.kind < native::Node::Kind::Constant && node.op == static_cast<uint16_t>(op);
}

}  // namespace quorem::codegen::x86
