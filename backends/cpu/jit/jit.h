#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "backends/cpu/function.h"
#include "codegen/ir/kernel/kernel.h"

namespace quorem::backends::cpu {

/// Turns kernels into machine code in this process. A body's code is kept for as long as the body
/// lives, so plans that share schedules share code. Thread-safe.
class Jit {
 public:
  /// With `names_for_perf`, all code is listed for `perf`, and so is never unloaded.
  explicit Jit(bool names_for_perf) : names_for_perf_(names_for_perf) {}

  /// A function for each kernel. Their bodies are distinct. Throws as CodePages does.
  std::vector<FunctionPointer> load(std::span<const codegen::Kernel> kernels,
                                    const codegen::Target& target);

 private:
  struct Entry {
    std::weak_ptr<const codegen::Block> body;
    FunctionPointer function;
  };

  FunctionPointer find(const codegen::Kernel& kernel) const;
  void remember(const codegen::Kernel& kernel, const FunctionPointer& function);

  const bool names_for_perf_;
  /// The rest is guarded by Lock::Code.
  std::unordered_map<const codegen::Block*, Entry> entries_;
  /// How many entries there may be before those of dead bodies are dropped.
  size_t sweep_at_ = 0;
  std::vector<FunctionPointer> named_;
};

}  // namespace quorem::backends::cpu
