#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/toolchain/library.h"
#include "backends/device.h"

// Launches a plan's compiled kernels on the CPU.

namespace quorem::backends::cpu {

/// Larger plans are several libraries, so that they can be compiled side by side.
constexpr size_t kFunctionsInLibrary = 24;

/// Runs `kernels` on `pool`, and counts each in `launches`. The libraries hold a function for each
/// distinct body, in order.
std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            std::vector<Library> libraries, ThreadPool& pool,
                                            std::atomic<int64_t>& launches);

}  // namespace quorem::backends::cpu
