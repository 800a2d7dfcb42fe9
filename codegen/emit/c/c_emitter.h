#pragma once

#include <span>
#include <string>
#include <vector>

#include "codegen/emit/common/kernel_function.h"
#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

namespace quorem::codegen {

/// One C file that includes no header and needs no library. Of kernels that share a body, only the
/// first gets a KernelFunction, whose symbol is its name.
std::string emit_c(std::span<const Kernel> kernels, const Target& target);

class Prelude;
/// The functions of the file that `emit_c` writes. The helpers that they use are added to
/// `prelude`.
std::string emit_functions(std::span<const Kernel> kernels, Prelude& prelude);

/// The flags, for GCC and Clang alike, that the file's meaning and instructions depend on.
std::vector<std::string> c_flags(const Target& target);

}  // namespace quorem::codegen
