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
  /// The scalar instructions that make a task worth handing to another thread.
  int64_t task_work = int64_t{1} << 18;
  /// The most that one task may keep in scratch.
  int64_t scratch_bytes = int64_t{16} << 20;
  /// What storing a value and loading it again costs, in instructions.
  int traffic_cost = 8;
  /// Independent sums that it takes to hide the latency of an addition.
  int accumulators = 8;
  /// The most terms that one accumulator adds before a wider one takes over, which bounds the
  /// rounding error. Contractions go four times as far.
  int64_t terms_in_a_row = 256;
  /// Rows that a column reduction reads side by side: what the prefetcher can follow.
  int64_t streams = 8;

  /// The vector fields that go with `instructions`, and defaults for the rest.
  static Target of(InstructionSet instructions);

  bool operator==(const Target&) const = default;
};

/// `sse2`, `avx2`, `avx512` or `neon`.
std::string_view to_string(InstructionSet instructions);

}  // namespace quorem::codegen
