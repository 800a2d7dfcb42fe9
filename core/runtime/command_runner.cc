#include "core/runtime/command_runner.h"

#include <utility>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "core/ir/lapack/drivers.h"
#include "core/ir/sizes.h"
#include "core/runtime/observer.h"
#include "symbolic/process/interruption.h"

namespace quorem::planning {

namespace {

using backends::BufferPointer;
using Executables = std::span<const std::unique_ptr<backends::Executable>>;

/// Looking for Ctrl-C takes as long as a small kernel does.
constexpr uint32_t kStepsBetweenChecks = 8;

/// Launches on any device, and may time each kernel.
class DeviceLauncher {
 public:
  DeviceLauncher(Executables executables, std::span<BufferPointer> slots, bool is_timed)
      : executables_(executables), slots_(slots), times_(is_timed ? executables.size() : 0) {}

  void launch(const command::Launch& kernels, std::span<const uint64_t> scalars) {
    const backends::Executable& executable = *executables_[kernels.first];
    if (times_.empty()) return executable.run(slots_, scalars);
    const std::vector<double> seconds = executable.run_timed(slots_, scalars);
    if (seconds.empty()) times_.clear();
    for (size_t k = 0; k < seconds.size(); ++k) {
      times_[kernels.first + k].seconds += seconds[k];
      ++times_[kernels.first + k].launches;
    }
  }

  void swap(int first, int second) { slots_[first].swap(slots_[second]); }
  void* address(int slot) const { return slots_[slot]->host_data(); }

  bool holds(int slot) const {
    std::byte value{};
    slots_[slot]->read({&value, 1});
    return value != std::byte{0};
  }

  std::vector<KernelTime> times() && { return std::move(times_); }

 private:
  Executables executables_;
  std::span<BufferPointer> slots_;
  std::vector<KernelTime> times_;
};

/// Launches on the host, with one table of addresses and one block of scratch for the whole run.
class HostLauncher {
 public:
  HostLauncher(Executables executables, std::span<BufferPointer> slots,
               const backends::HostExecutable& largest)
      : executables_(executables),
        slots_(slots),
        largest_(largest),
        scratch_(largest.allocate_scratch()) {
    addresses_.reserve(slots.size());
    for (const BufferPointer& buffer : slots) addresses_.push_back(buffer->host_data());
  }
  HostLauncher(const HostLauncher&) = delete;
  HostLauncher& operator=(const HostLauncher&) = delete;
  ~HostLauncher() { largest_.count_launches(launched_); }

  void launch(const command::Launch& kernels, std::span<const uint64_t> scalars) {
    // One device made them all, so all are of one kind.
    static_cast<const backends::HostExecutable&>(*executables_[kernels.first])
        .launch(addresses_.data(), scalars, scratch_.get());
    launched_ += kernels.last - kernels.first;
  }

  void swap(int first, int second) {
    slots_[first].swap(slots_[second]);
    std::swap(addresses_[first], addresses_[second]);
  }

  void* address(int slot) const { return addresses_[slot]; }
  bool holds(int slot) const { return *static_cast<const char*>(addresses_[slot]) != 0; }

 private:
  Executables executables_;
  std::span<BufferPointer> slots_;
  const backends::HostExecutable& largest_;
  std::shared_ptr<std::byte> scratch_;
  std::vector<void*> addresses_;
  int64_t launched_ = 0;
};

template <class Launcher>
class CommandWalker {
 public:
  CommandWalker(Launcher& launcher, std::span<const symbolic::Index> sizes, int counters,
                std::span<const uint64_t> scalars)
      : launcher_(launcher), sizes_(sizes), scalars_(scalars.begin(), scalars.end()) {
    scalars_.insert(scalars_.begin() + std::ssize(sizes), counters, 0);
  }

  void run(const Commands& commands) {
    for (const Command& command : commands) std::visit(*this, command.action);
  }

  void operator()(const command::Launch& kernels) { launcher_.launch(kernels, scalars_); }
  void operator()(const command::Swap& swap) { launcher_.swap(swap.first, swap.second); }

  void operator()(const command::For& loop) {
    const int64_t count = graph::evaluate(loop.count, {sizes_, scalars_});
    for (int64_t step = 0; step < count; ++step) {
      scalars_[loop.counter] = loop.reverse ? count - 1 - step : step;
      take_step(loop.body);
    }
  }

  void operator()(const command::While& loop) {
    while (launcher_.holds(loop.carried.front())) take_step(loop.body);
  }

  void operator()(const command::Call& call) {
    std::vector<lapack::Array> arrays(call.slots.size());
    for (size_t k = 0; k < arrays.size(); ++k) {
      arrays[k].data = launcher_.address(call.slots[k]);
      for (const symbolic::Index& size : call.shapes[k]) {
        arrays[k].shape.push_back(graph::evaluate(size, {sizes_, scalars_}));
      }
    }
    lapack::run(call.routine, call.dtype, std::move(arrays));
  }

  void operator()(const command::If& branch) {
    run(launcher_.holds(branch.condition) ? branch.taken : branch.otherwise);
  }

 private:
  void take_step(const Commands& body) {
    if (++steps_ % kStepsBetweenChecks == 0) process::check_interruption();
    run(body);
  }

  Launcher& launcher_;
  std::span<const symbolic::Index> sizes_;
  std::vector<uint64_t> scalars_;
  uint32_t steps_ = 0;
};

}  // namespace

CommandRunner::CommandRunner(const ExecutionPlan& execution, std::span<const symbolic::Index> sizes,
                             backends::Device& device, const codegen::Target& target)
    : execution_(execution), sizes_(sizes), executables_(execution.kernels.size()) {
  compile(execution.commands, device, target);
  for (const auto& executable : executables_) {
    const auto* host = dynamic_cast<const backends::HostExecutable*>(executable.get());
    if (host != nullptr && (host_ == nullptr || host->scratch_bytes() > host_->scratch_bytes())) {
      host_ = host;
    }
  }
}

void CommandRunner::compile(const Commands& commands, backends::Device& device,
                            const codegen::Target& target) {
  const std::span<const codegen::Kernel> kernels = execution_.kernels;
  for (const Command& command : commands) {
    std::visit(Overloaded{
                   [&](const command::Launch& launch) {
                     executables_[launch.first] = device.compile(
                         kernels.subspan(launch.first, launch.last - launch.first), target);
                   },
                   [](const command::Swap&) {},
                   [](const command::Call&) {},
                   [&](const command::If& branch) {
                     compile(branch.taken, device, target);
                     compile(branch.otherwise, device, target);
                   },
                   [&](const auto& loop) { compile(loop.body, device, target); },
               },
               command.action);
  }
}

void CommandRunner::run(std::span<backends::BufferPointer> slots, std::span<const uint64_t> scalars,
                        std::vector<KernelTime>* times) const {
  if (execution_.sections.empty() && times == nullptr) {
    if (!executables_.empty()) executables_.front()->run(slots, scalars);
    return;
  }
  if (host_ != nullptr && times == nullptr) {
    HostLauncher launcher(executables_, slots, *host_);
    return CommandWalker(launcher, sizes_, execution_.counters, scalars).run(execution_.commands);
  }
  DeviceLauncher launcher(executables_, slots, times != nullptr);
  CommandWalker(launcher, sizes_, execution_.counters, scalars).run(execution_.commands);
  if (times != nullptr) *times = std::move(launcher).times();
}

}  // namespace quorem::planning
