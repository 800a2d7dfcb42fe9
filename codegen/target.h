#pragma once

#include <cstdint>
#include <string_view>

namespace quorem::codegen {

enum class InstructionSet : uint8_t { Sse2, Avx2, Avx512, Neon };

/// What kernels are generated for, and every constant that tunes them.
struct Target {
  InstructionSet instructions = InstructionSet::Sse2;
  int vector_bytes = 16;
  int vector_registers = 16;
  /// Whether Primitive::MultiplyAdd rounds once.
  bool fused_multiply_add = false;
  int64_t level1_bytes = int64_t{32} << 10;
  int64_t level2_bytes = int64_t{512} << 10;
  int threads = 1;

  /// The vector fields that go with `instructions`, and defaults for the rest.
  static Target of(InstructionSet instructions);

  bool operator==(const Target&) const = default;
};

/// `sse2`, `avx2`, `avx512` or `neon`.
std::string_view to_string(InstructionSet instructions);

}  // namespace quorem::codegen
