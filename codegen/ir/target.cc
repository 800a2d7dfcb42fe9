#include "codegen/ir/target.h"

#include <array>

namespace quorem::codegen {

Target Target::of(InstructionSet instructions) {
  Target target;
  target.instructions = instructions;
  // Vulkan leaves it to the driver whether a multiply-add is fused.
  target.fused_multiply_add = instructions != InstructionSet::Sse2 && !target.is_gpu();
  if (instructions == InstructionSet::Avx2) {
    target.vector_bytes = 32;
    // One term's instructions alone take as long to issue as its multiply-adds take to run.
    target.terms_in_turn = 4;
  }
  if (instructions == InstructionSet::Avx512) target.vector_bytes = target.shuffle_bytes = 64;
  if (instructions == InstructionSet::Avx512 || instructions == InstructionSet::Neon) {
    target.vector_registers = 32;
    target.block_vectors = 4;
    target.streamed_rows = 32;
  }
  return target;
}

std::string_view to_string(InstructionSet instructions) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"sse2", "avx2", "avx512", "neon", "spirv"});
  return kNames.at(static_cast<size_t>(instructions));
}

}  // namespace quorem::codegen
