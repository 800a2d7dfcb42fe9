#pragma once

#include <cstdint>
#include <memory>
#include <span>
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

/// The tasks of a kernel, given the upper bound of its `task` and the values of its `sizes`.
inline int64_t count_tasks(const symbolic::Index& last_task, std::span<const symbolic::Index> sizes,
                           std::span<const uint64_t> scalars) {
  if (last_task.is_constant()) return last_task.offset() + 1;
  symbolic::Substitution values;
  for (size_t slot = 0; slot < sizes.size(); ++slot) {
    values.emplace_back(sizes[slot], static_cast<int64_t>(scalars[slot]));
  }
  return evaluate(last_task, values) + 1;
}

using FunctionPointer = std::shared_ptr<const Function>;

}  // namespace quorem::backends::cpu
