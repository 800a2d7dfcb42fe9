#pragma once

#include <memory>
#include <vector>

#include "codegen/emit/common/kernel_function.h"

namespace quorem::backends::cpu {

/// A kernel's code, loaded and ready to call. Kernels that share a body share it too.
struct Function {
  codegen::KernelFunction entry = nullptr;
  /// Those of the kernel that it was made from, whose slots it reads.
  std::vector<codegen::Memory> memories;
  /// Keeps the code loaded.
  std::shared_ptr<const void> owner;
};

using FunctionPointer = std::shared_ptr<const Function>;

}  // namespace quorem::backends::cpu
