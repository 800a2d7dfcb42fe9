#pragma once

#include <cstdint>

#include "codegen/ir/kernel/kernel.h"

// The calling convention of a CPU's kernels, whichever emitter made them.

namespace quorem::codegen {

/// Runs the tasks from `begin` up to `end`. `buffers` is indexed by slot, and each is aligned to
/// its element. `scratch` is aligned to 64, and holds the kernel's scratch memories in order.
using KernelFunction = void (*)(void* const* buffers, const uint64_t* parameters, void* scratch,
                                int64_t begin, int64_t end);

/// What `memory` takes of the scratch.
inline int64_t scratch_bytes(const Memory& memory) {
  constexpr int64_t kAlignment = 64;
  if (memory.space != Memory::Space::Scratch) return 0;
  const int64_t bytes = memory.size.offset() * itemsize(memory.dtype);
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// How much scratch one call of the kernel's function needs.
inline int64_t scratch_bytes(const Kernel& kernel) {
  int64_t bytes = 0;
  for (const Memory& memory : kernel.memories) bytes += scratch_bytes(memory);
  return bytes;
}

}  // namespace quorem::codegen
