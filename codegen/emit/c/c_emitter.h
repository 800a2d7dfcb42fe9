#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// What each kernel becomes, under its name. It runs the tasks from `begin` up to `end`.
/// `buffers` is indexed by slot, and each is aligned to its element. `scratch` is aligned to 64.
using KernelFunction = void (*)(void* const* buffers, const uint64_t* parameters, void* scratch,
                                int64_t begin, int64_t end);

/// One C file that includes no header and needs no library. Of kernels that share a body, only the
/// first gets a function.
std::string emit_c(std::span<const Kernel> kernels, const Target& target);

class Prelude;
/// The rest of that file after its prelude, to which this adds what the functions use.
std::string emit_functions(std::span<const Kernel> kernels, Prelude& prelude);

/// The flags, for GCC and Clang alike, that the file's meaning and instructions depend on.
std::vector<std::string> c_flags(const Target& target);

/// How much scratch one call of the kernel's function needs.
int64_t scratch_bytes(const Kernel& kernel);

}  // namespace quorem::codegen
