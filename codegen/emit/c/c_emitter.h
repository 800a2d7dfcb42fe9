#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// The signature of a compiled kernel, whose symbol is the kernel's name. It runs the tasks from
/// `begin` up to `end`. `buffers` is indexed by slot, and each is aligned to its element. `scratch`
/// is aligned to 64.
using KernelFunction = void (*)(void* const* buffers, const uint64_t* parameters, void* scratch,
                                int64_t begin, int64_t end);

/// One C file that includes no header and needs no library. Of kernels that share a body, only the
/// first gets a function.
std::string emit_c(std::span<const Kernel> kernels, const Target& target);

class Prelude;
/// The functions of the file that `emit_c` writes. The helpers that they use are added to
/// `prelude`.
std::string emit_functions(std::span<const Kernel> kernels, Prelude& prelude);

/// The flags, for GCC and Clang alike, that the file's meaning and instructions depend on.
std::vector<std::string> c_flags(const Target& target);

/// How much scratch one call of the kernel's function needs.
int64_t scratch_bytes(const Kernel& kernel);

}  // namespace quorem::codegen
