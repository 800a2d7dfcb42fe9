#include "core/compiler/overwrites.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <variant>

#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/overloaded.h"
#include "codegen/ir/stage/analysis.h"

namespace quorem::planning {
namespace {

/// In loop iterations, each of which takes from one to ten nanoseconds.
constexpr double kLongRun = 1 << 27;
constexpr double kStepsForEachByteCopied = 16;

bool is_donated_input(const graph::Step& step) {
  const auto* input = std::get_if<graph::Input>(&step.primitive);
  return input != nullptr && input->donated;
}

/// Notes how often each kernel may run, for one step of each While.
void count_launches(const Commands& commands, double times, std::vector<double>& launches) {
  for (const Command& command : commands) {
    std::visit(Overloaded{
                   [&](const command::Launch& launch) {
                     std::fill(launches.begin() + launch.first, launches.begin() + launch.last,
                               times);
                   },
                   [](const command::Swap&) {},
                   [](const command::Call&) {},
                   [&](const command::For& loop) {
                     const auto count = static_cast<double>(codegen::largest(loop.count));
                     count_launches(loop.body, times * count, launches);
                   },
                   [&](const command::While& loop) { count_launches(loop.body, times, launches); },
                   [&](const command::If& branch) {
                     count_launches(branch.taken, times, launches);
                     count_launches(branch.otherwise, times, launches);
                   },
               },
               command.action);
  }
}

/// Whether the step takes a time that its plan does not show, or may run out of memory on the way.
bool is_unbounded(const graph::Step& step) {
  const auto* control = std::get_if<graph::Control>(&step.primitive);
  return (control != nullptr && control->kind == graph::Control::Kind::While) ||
         std::holds_alternative<graph::LibraryCall>(step.primitive);
}

}  // namespace

Overwrites find_overwrites(const graph::Program& program, const ExecutionPlan& execution,
                           const codegen::Target& target) {
  if (std::ranges::none_of(program.steps, is_donated_input)) return {};
  const std::vector<Slot>& slots = execution.slots.slots;
  std::unordered_map<const codegen::Block*, codegen::Effects> by_body;
  std::set<int> written;
  std::vector<double> launches(execution.kernels.size());
  count_launches(execution.commands, 1, launches);
  double steps = 0;
  for (const codegen::Kernel& kernel : execution.kernels) {
    const auto [known, is_new] = by_body.try_emplace(kernel.body.get());
    if (is_new) known->second = effects_of(kernel);
    const codegen::Effects& effects = known->second;
    steps += (effects.loop_steps + 1) * codegen::iterations({&kernel.task, 1}) *
             launches[&kernel - execution.kernels.data()];
    for (size_t number = 0; number < kernel.memories.size(); ++number) {
      const codegen::Memory& memory = kernel.memories[number];
      if (memory.space == codegen::Memory::Space::Argument && effects.written[number] &&
          slots[memory.slot].input >= 0) {
        written.insert(memory.slot);
      }
    }
  }
  double bytes = 0;
  for (const int slot : written) bytes += static_cast<double>(slots[slot].bytes.offset());
  // With symbolic sizes the count is only an upper bound. A GPU's run is only queued, and Ctrl-C
  // is heard while its results are awaited.
  if (any_step(program, is_unbounded) ||
      (program.sizes.empty() && !target.is_gpu() &&
       steps >= std::max(kLongRun, kStepsForEachByteCopied * bytes))) {
    return {.copied = {written.begin(), written.end()}};
  }
  return {.in_place = {written.begin(), written.end()}};
}

}  // namespace quorem::planning
