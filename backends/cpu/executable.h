#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/function.h"
#include "backends/cpu/thread_pool.h"
#include "backends/device.h"

// Launches a plan's compiled kernels on the CPU.

namespace quorem::backends::cpu {

/// Runs `kernels` on `pool`, each by its own one of `functions`, and counts them in `launches`.
std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            std::vector<FunctionPointer> functions,
                                            ThreadPool& pool, std::atomic<int64_t>& launches);

}  // namespace quorem::backends::cpu
