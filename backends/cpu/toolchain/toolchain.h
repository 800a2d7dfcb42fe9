#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/cpu/function.h"
#include "backends/cpu/processor.h"
#include "backends/cpu/toolchain/disk_cache.h"
#include "backends/cpu/toolchain/library.h"
#include "backends/cpu/toolchain/subprocess.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::cpu {

/// Turns C into loaded code, through the disk cache. Thread-safe.
class Toolchain {
 public:
  /// The compiler is looked for at each `load`, so what runs no kernel needs none.
  Toolchain(std::optional<std::string> compiler, DiskCache cache)
      : compiler_(std::move(compiler)), cache_(std::move(cache)) {}

  /// Throws CompileError, or what `check` throws while the compiler runs.
  Library load(std::string_view source, std::span<const std::string> flags,
               WaitCheck check = process::check_interruption);

  /// A function for each kernel. Their bodies are distinct. It runs as many compilers at once as
  /// the target has threads.
  std::vector<FunctionPointer> load(std::span<const codegen::Kernel> kernels,
                                    const codegen::Target& target);

  int64_t compiler_runs() const { return compiler_runs_; }

 private:
  const std::optional<std::string> compiler_;
  const DiskCache cache_;
  /// Part of each key, since a script named as the compiler may add `-march=native`.
  const std::string processor_ = processor_features();
  std::atomic<int64_t> compiler_runs_ = 0;
};

}  // namespace quorem::backends::cpu
