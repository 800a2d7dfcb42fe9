#pragma once

#include <cstdint>
#include <string_view>

namespace quorem::codegen {

enum class InstructionSet : uint8_t { Sse2, Avx2, Avx512, Neon, Spirv };

/// A cooperative product of a `rows` by `depth` matrix and a `depth` by `columns` one, into float32
/// sums. Its sides are powers of two, or zero if the device has no such product.
struct MatrixShape {
  int rows = 0;
  int columns = 0;
  int depth = 0;

  bool operator==(const MatrixShape&) const = default;
};

/// A GPU's limits, and the constants that tune its schedules. The defaults hold on every device.
struct Gpu {
  /// The most invocations in a workgroup that a schedule uses. A power of two.
  int invocations = 128;
  /// How many invocations a SubgroupShuffle can reach: 1 if there are no subgroup operations.
  int subgroup = 1;
  int64_t shared_bytes = int64_t{16} << 10;
  /// Workgroups along one axis of a grid.
  int64_t grid_width = 65535;
  /// The invocations that it takes to keep the device busy.
  int64_t busy_invocations = int64_t{1} << 16;
  /// The most loop conditions that one invocation may test. Lavapipe silently ends every loop
  /// there.
  double loop_steps = 65535;
  /// The float controls that a SPIR-V module may request. Special values are NaN, infinities and
  /// signed zeros.
  bool keeps_special_values = false;
  bool keeps_subnormals = false;
  bool rounds_to_even = false;
  /// Whether the driver converts between float16 and float32 as IEEE 754 does, and whether a module
  /// must ask it to keep float16's subnormals.
  bool converts_float16 = false;
  bool keeps_float16_subnormals = false;
  /// Whether the driver's quotients and square roots are correctly rounded, and so need no repair.
  bool divides_exactly = false;
  /// For tests: spoils the driver's quotients and square roots, as far as Vulkan allows.
  bool is_inexact = false;
  MatrixShape float16_matrices;
  MatrixShape bfloat16_matrices;
  /// Whether the driver takes 0*x and x - x to be 0, whatever it is told.
  bool folds_unsoundly = false;
  /// Selects the naive schedule, with one invocation for each output and no shared memory: the
  /// baseline of the benchmarks.
  bool plain = false;

  bool operator==(const Gpu&) const = default;
};

/// The machine that kernels are generated for, and every constant that tunes their schedules.
struct Target {
  InstructionSet instructions = InstructionSet::Sse2;
  int vector_bytes = 16;
  int vector_registers = 16;
  /// A shuffle of two vectors is one instruction if it stays within parts of this size, or moves
  /// whole parts.
  int shuffle_bytes = 16;
  /// Whether Opcode::MultiplyAdd rounds once.
  bool fused_multiply_add = false;
  /// Whether one instruction adds products of bytes, four at a time, to 32-bit sums: VNNI on
  /// AVX-512, and the dot product extensions of NEON and Vulkan.
  bool dots_bytes = false;
  /// Whether one instruction adds products of bfloat16s, two at a time, to float32 sums: BF16 on
  /// AVX-512.
  bool dots_bfloat16 = false;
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
  /// Blocked summation: the most terms that one accumulator adds before a wider one takes over,
  /// which bounds the rounding error.
  int64_t terms_in_a_row = 128;
  /// The same for a contraction, whose chunks must be long enough to hide their loads and stores.
  int64_t contraction_depth = 512;
  /// The width in SIMD vectors of a GEMM's register tile, unless its shape calls for another.
  int block_vectors = 2;
  /// The unroll factor of a GEMM's innermost loop.
  int terms_in_turn = 1;
  /// The most rows for which a GEMM reads its large operand unpacked. More rows repay the cost of
  /// packing it.
  int streamed_rows = 10;
  /// The share of the L2 cache that a GEMM fills with the panels that it reuses.
  double cached_share = 0.5;
  /// Rows that a column reduction reads side by side: what the prefetcher can follow.
  int64_t streams = 8;
  /// The distance of software prefetches. The hardware prefetcher stops at each page and row.
  int64_t prefetch_bytes = 1024;
  /// Memory is read at full speed in runs this long.
  int64_t run_bytes = 2048;
  /// An array this large will not stay in the caches, so it is written with non-temporal stores.
  int64_t streaming_bytes = int64_t{32} << 20;
  /// The same for a transposition, whose scattered lines cost far more to fetch than to overwrite.
  int64_t scattered_streaming_bytes = int64_t{8} << 20;
  /// Whether the kernels are launched at each step of a loop, so that even a small one repays a
  /// schedule that takes longer to compile.
  bool is_in_loop = false;
  /// For InstructionSet::Spirv.
  Gpu gpu;

  bool is_gpu() const { return instructions == InstructionSet::Spirv; }

  /// The vector fields that go with `instructions`, and defaults for the rest.
  static Target of(InstructionSet instructions);

  bool operator==(const Target&) const = default;
};

/// `sse2`, `avx2`, `avx512`, `neon` or `spirv`.
std::string_view to_string(InstructionSet instructions);

}  // namespace quorem::codegen
