#include "backends/cpu/executable.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "backends/cpu/allocator.h"
#include "backends/host_executable.h"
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
  bool has_one_task = last_task == Index(0);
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

class CpuExecutable final : public HostExecutable {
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

  int64_t scratch_bytes() const override { return scratch_stride_ * pool_.threads(); }
  std::shared_ptr<std::byte> allocate_scratch() const override { return scratch_block(); }

  void launch(void* const* addresses, std::span<const uint64_t> parameters,
              std::byte* scratch) const override {
    absl::FixedArray<void*, 64> substituted(substituted_slots_);
    for (const Launch& each : launches_) {
      launch_one(each, addresses, substituted.data(), parameters, scratch);
    }
  }

  void count_launches(int64_t kernels) const override {
    launch_count_.fetch_add(kernels, std::memory_order_relaxed);
  }

 private:
  Allocator::Block scratch_block() const {
    if (scratch_stride_ == 0) return {};
    // Scratch is sized for the upper bounds of symbolic sizes, so most of it may go unused.
    return Allocator::shared().allocate(
        scratch_bytes(), has_sizes_ ? Allocator::Use::Sparse : Allocator::Use::Whole);
  }

  [[gnu::always_inline]] void launch_one(const Launch& launch, void* const* addresses,
                                         void** substituted, std::span<const uint64_t> parameters,
                                         std::byte* scratch) const {
    for (const auto& [read, own] : launch.substitutes) substituted[read] = addresses[own];
    void* const* table = launch.substitutes.empty() ? addresses : substituted;
    const std::span<const uint64_t> scalars = parameters.subspan(launch.first_slot);
    if (launch.has_one_task) return launch.function(table, scalars.data(), scratch, 0, 1);
    run_tasks(pool_, count_tasks(launch.last_task, launch.sizes, scalars),
              [&](int thread, int64_t begin, int64_t end) {
                launch.function(table, scalars.data(), scratch + (thread * scratch_stride_), begin,
                                end);
              });
  }

  /// Calls `around` for each kernel, with a function that runs it.
  void launch_each(std::span<const BufferPointer> slots, std::span<const uint64_t> parameters,
                   const auto& around) const {
    absl::FixedArray<void*, 32> buffers(slots.size());
    std::ranges::transform(slots, buffers.begin(), [](const BufferPointer& buffer) {
      return buffer ? buffer->host_data() : nullptr;
    });
    // Allocated before any kernel runs, so that a MemoryError leaves every buffer as it was.
    const Allocator::Block scratch = scratch_block();
    absl::FixedArray<void*, 32> substituted(substituted_slots_);
    for (const Launch& each : launches_) {
      if (&each != &launches_.front()) process::check_interruption();
      around(
          [&] { launch_one(each, buffers.data(), substituted.data(), parameters, scratch.get()); });
    }
    count_launches(std::ssize(launches_));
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
                                            std::vector<FunctionPointer> functions,
                                            ThreadPool& pool, std::atomic<int64_t>& launches) {
  return std::make_unique<CpuExecutable>(kernels, std::move(functions), pool, launches);
}

}  // namespace quorem::backends::cpu
