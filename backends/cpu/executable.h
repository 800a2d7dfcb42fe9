#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/cpu/thread_pool.h"
#include "backends/cpu/toolchain/library.h"
#include "backends/device.h"

namespace quorem::backends::cpu {

/// Runs `kernels`, which `library` holds, on `pool`, and counts each in `launches`.
std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            Library library, ThreadPool& pool,
                                            std::atomic<int64_t>& launches);

}  // namespace quorem::backends::cpu
