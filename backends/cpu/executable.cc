#include "backends/cpu/executable.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "backends/cpu/allocator.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::cpu {
namespace {

using symbolic::Index;

/// Hardware prefetchers run to the end of a page, so threads' scratch lies on different pages.
constexpr int64_t kScratchSpacing = 4096;

/// One kernel's function, and how many tasks it has.
struct Launch {
  codegen::KernelFunction function;
  Index last_task;
  std::vector<Index> sizes;
  int first_slot = 0;
  /// If it reuses another kernel's function: each slot of that kernel, paired with this one's.
  std::vector<std::pair<int, int>> substitutes;
};

std::vector<std::pair<int, int>> substitutes(const Function& function,
                                             const codegen::Kernel& kernel) {
  std::vector<std::pair<int, int>> slots;
  for (size_t k = 0; k < kernel.memories.size(); ++k) {
    if (kernel.memories[k].space != codegen::Memory::Space::Argument) continue;
    slots.emplace_back(function.memories[k].slot, kernel.memories[k].slot);
  }
  if (std::ranges::all_of(slots, [](auto pair) { return pair.first == pair.second; })) return {};
  return slots;
}

/// As `pool.run`, but the caller looks for an interruption after each of its tasks.
void run_tasks(ThreadPool& pool, int64_t tasks, const auto& work) {
  if (tasks <= 1 || !process::has_interrupter()) return pool.run(tasks, work);
  std::atomic<bool> is_stopped = false;
  std::exception_ptr interruption;
  pool.run(tasks, [&](int thread, int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end && !is_stopped.load(std::memory_order_relaxed); ++task) {
      work(thread, task, task + 1);
      try {
        if (thread == 0) process::check_interruption();
      } catch (...) {
        interruption = std::current_exception();
        is_stopped = true;
      }
    }
  });
  if (interruption) std::rethrow_exception(interruption);
}

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(std::span<const codegen::Kernel> kernels, std::vector<FunctionPointer> functions,
                ThreadPool& pool, std::atomic<int64_t>& launch_count)
      : functions_(std::move(functions)), pool_(pool), launch_count_(launch_count) {
    int64_t scratch = 0;
    for (size_t k = 0; k < kernels.size(); ++k) {
      const codegen::Kernel& kernel = kernels[k];
      launches_.push_back({functions_[k]->entry, kernel.task.upper(), kernel.sizes,
                           kernel.first_slot, substitutes(*functions_[k], kernel)});
      for (const auto& [read, own] : launches_.back().substitutes) {
        substituted_slots_ = std::max(substituted_slots_, read + 1);
      }
      has_sizes_ = has_sizes_ || !kernel.sizes.empty();
      scratch = std::max(scratch, codegen::scratch_bytes(kernel));
    }
    scratch_stride_ = (scratch + kScratchSpacing - 1) / kScratchSpacing * kScratchSpacing;
  }

  void run(std::span<const BufferPointer> slots,
           std::span<const uint64_t> parameters) const override {
    launch_each(slots, parameters, [](const auto& launch) { launch(); });
  }

  std::vector<double> run_timed(std::span<const BufferPointer> slots,
                                std::span<const uint64_t> parameters) const override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> seconds;
    seconds.reserve(launches_.size());
    launch_each(slots, parameters, [&](const auto& launch) {
      const Clock::time_point start = Clock::now();
      launch();
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    });
    return seconds;
  }

 private:
  /// Calls `around` for each kernel, with a function that runs it.
  void launch_each(std::span<const BufferPointer> slots, std::span<const uint64_t> parameters,
                   const auto& around) const {
    absl::FixedArray<void*, 32> buffers(slots.size());
    std::ranges::transform(slots, buffers.begin(), [](const BufferPointer& buffer) {
      return buffer ? buffer->host_data() : nullptr;
    });
    // Allocated before any kernel runs, so that a MemoryError leaves every buffer as it was.
    Allocator::Block scratch;
    if (scratch_stride_ > 0) {
      // Scratch is sized for the upper bounds of symbolic sizes, so most of it may go unused.
      scratch =
          Allocator::shared().allocate(scratch_stride_ * pool_.threads(),
                                       has_sizes_ ? Allocator::Use::Sparse : Allocator::Use::Whole);
    }
    absl::FixedArray<void*, 32> substituted(substituted_slots_);
    for (const Launch& launch : launches_) {
      for (const auto& [read, own] : launch.substitutes) substituted[read] = buffers[own];
      void* const* table = launch.substitutes.empty() ? buffers.data() : substituted.data();
      if (&launch != &launches_.front()) process::check_interruption();
      const std::span<const uint64_t> scalars = parameters.subspan(launch.first_slot);
      around([&] {
        run_tasks(pool_, count_tasks(launch.last_task, launch.sizes, scalars), [&](int thread, int64_t begin, int64_t end) {
          launch.function(table, scalars.data(), scratch.get() + (thread * scratch_stride_), begin,
                          end);
        });
      });
    }
    launch_count_.fetch_add(std::ssize(launches_), std::memory_order_relaxed);
  }

  std::vector<FunctionPointer> functions_;
  ThreadPool& pool_;
  std::atomic<int64_t>& launch_count_;
  std::vector<Launch> launches_;
  int64_t scratch_stride_ = 0;
  int substituted_slots_ = 0;
  bool has_sizes_ = false;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            std::vector<FunctionPointer> functions, ThreadPool& pool,
                                            std::atomic<int64_t>& launches) {
  return std::make_unique<CpuExecutable>(kernels, std::move(functions), pool, launches);
}

}  // namespace quorem::backends::cpu
