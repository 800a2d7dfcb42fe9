#include "core/runtime/command_runner.h"

#include <utility>
#include <variant>

#include "codegen/ir/overloaded.h"
#include "core/ir/sizes.h"
#include "symbolic/process/interruption.h"

namespace quorem::planning {

/// The state of one run.
class CommandRunner::Run {
 public:
  Run(const CommandRunner& runner, std::span<backends::BufferPointer> slots,
      std::span<const uint64_t> scalars, bool is_timed)
      : runner_(runner), slots_(slots), scalars_(scalars.begin(), scalars.end()) {
    scalars_.insert(scalars_.begin() + std::ssize(runner.sizes_), runner.execution_.counters, 0);
    if (is_timed) times_.resize(runner.executables_.size());
  }

  void run(const Commands& commands) {
    for (const Command& command : commands) std::visit(*this, command.action);
  }

  void operator()(const command::Launch& launch) {
    const backends::Executable& executable = *runner_.executables_[launch.first];
    if (times_.empty()) return executable.run(slots_, scalars_);
    const std::vector<double> seconds = executable.run_timed(slots_, scalars_);
    if (seconds.empty()) times_.clear();
    for (size_t k = 0; k < seconds.size(); ++k) {
      times_[launch.first + k].total += seconds[k];
      ++times_[launch.first + k].launches;
    }
  }

  void operator()(const command::Swap& swap) { slots_[swap.first].swap(slots_[swap.second]); }

  void operator()(const command::For& loop) {
    const int64_t count = graph::evaluate(loop.count, {runner_.sizes_, scalars_});
    for (int64_t step = 0; step < count; ++step) {
      process::check_interruption();
      scalars_[loop.counter] = loop.reverse ? count - 1 - step : step;
      run(loop.body);
    }
  }

  void operator()(const command::While& loop) {
    while (holds(loop.carried.front())) {
      process::check_interruption();
      run(loop.body);
    }
  }

  void operator()(const command::If& branch) {
    run(holds(branch.condition) ? branch.taken : branch.otherwise);
  }

  std::vector<double> mean_seconds() const {
    std::vector<double> means;
    means.reserve(times_.size());
    for (const auto& [total, launches] : times_)
      means.push_back(launches > 0 ? total / launches : 0);
    return means;
  }

 private:
  struct Time {
    double total = 0;
    double launches = 0;
  };

  bool holds(int slot) const {
    std::byte value{};
    slots_[slot]->read({&value, 1});
    return value != std::byte{0};
  }

  const CommandRunner& runner_;
  std::span<backends::BufferPointer> slots_;
  std::vector<uint64_t> scalars_;
  std::vector<Time> times_;
};

CommandRunner::CommandRunner(const ExecutionPlan& execution, std::span<const symbolic::Index> sizes,
                             backends::Device& device, const codegen::Target& target)
    : execution_(execution), sizes_(sizes), executables_(execution.kernels.size()) {
  compile(execution.commands, device, target);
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
                        std::vector<double>* seconds) const {
  if (execution_.sections.empty() && seconds == nullptr) {
    if (!executables_.empty()) executables_.front()->run(slots, scalars);
    return;
  }
  Run run(*this, slots, scalars, seconds != nullptr);
  run.run(execution_.commands);
  if (seconds != nullptr) *seconds = run.mean_seconds();
}

}  // namespace quorem::planning
