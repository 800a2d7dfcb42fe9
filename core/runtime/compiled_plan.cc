#include "core/runtime/compiled_plan.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <unordered_set>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "backends/copy.h"
#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/stage/analysis.h"
#include "core/compiler/execution_plan.h"
#include "core/compiler/overwrites.h"
#include "core/runtime/command_runner.h"
#include "core/runtime/observer.h"
#include "symbolic/process/interruption.h"

namespace quorem::planning {
namespace {

/// Tracing and planning a long program free megabytes in small pieces, which glibc keeps resident.
void return_free_memory([[maybe_unused]] size_t kernels) {
#ifdef __GLIBC__
  constexpr size_t kManyKernels = 256;
  if (kernels >= kManyKernels) malloc_trim(0);
#endif
}

}  // namespace

struct CompiledPlan::State : ExecutionPlan {
  explicit State(ExecutionPlan execution) : ExecutionPlan(std::move(execution)) {}
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { delete runner.load(); }

  /// Threads that race both compile, and one result is dropped. A lock would stay held for ever in
  /// a process that forked meanwhile.
  const CommandRunner& compiled() {
    const CommandRunner* current = runner.load(std::memory_order_acquire);
    if (current != nullptr) return *current;
    auto made = std::make_unique<const CommandRunner>(*this, program.sizes, *device, target);
    return_free_memory(kernels.size());
    return runner.compare_exchange_strong(current, made.get()) ? *made.release() : *current;
  }

  int64_t value(const symbolic::Index& index, std::span<const uint64_t> parameters) const {
    if (index.is_constant()) return index.offset();
    symbolic::Substitution values;
    for (size_t slot = 0; slot < program.sizes.size(); ++slot) {
      values.emplace_back(program.sizes[slot], static_cast<int64_t>(parameters[slot]));
    }
    return evaluate(index, values);
  }

  /// The scalar arguments of a plan that was made in parts. Empty for any other plan.
  std::vector<uint64_t> own_scalars(std::span<const uint64_t> parameters) const {
    std::vector<uint64_t> values;
    if (!scalars) return values;
    values.reserve(scalars->size());
    for (const ScalarArgument& scalar : *scalars) {
      values.push_back(scalar.source >= 0 ? parameters[scalar.source] : scalar.value);
    }
    return values;
  }

  backends::Device* device = nullptr;
  codegen::Target target;
  graph::Program program;
  Overwrites overwrites;
  std::atomic<const CommandRunner*> runner = nullptr;
};

CompiledPlan::CompiledPlan(const graph::Program& program, backends::Device& device) {
  graph::Program numbered = graph::with_numbered_origins(program);
  state_ = std::make_unique<State>(make_execution_plan(numbered, device.target(), &device));
  state_->device = &device;
  state_->target = device.target();
  state_->program = std::move(numbered);
  state_->overwrites = find_overwrites(program, *state_, state_->target);
}

CompiledPlan::~CompiledPlan() = default;

const graph::Program& CompiledPlan::program() const { return state_->program; }

backends::Device& CompiledPlan::device() const { return *state_->device; }

const ExecutionPlan& CompiledPlan::execution() const { return *state_; }

std::span<const codegen::Kernel> CompiledPlan::kernels() const { return state_->kernels; }

bool CompiledPlan::is_in_parts() const { return state_->scalars.has_value(); }

size_t CompiledPlan::weight() const {
  size_t total = state_->program.steps.size() + state_->kernels.size();
  for (const Section& section : state_->sections) total += section.program.steps.size();
  std::unordered_set<const codegen::Block*> bodies;
  for (const codegen::Kernel& kernel : state_->kernels) {
    if (bodies.insert(kernel.body.get()).second) total += count_instructions(*kernel.body);
  }
  return total;
}

std::string CompiledPlan::source(int kernel) const {
  return state_->device->source(state_->kernels.at(kernel), state_->target);
}

std::vector<uint32_t> CompiledPlan::words(int kernel) const {
  return state_->device->words(state_->kernels.at(kernel), state_->target);
}

int64_t CompiledPlan::temporary_bytes() const {
  int64_t total = 0;
  for (const Slot& slot : state_->slots.slots) {
    if (slot.is_allocated() && !slot.is_output) total += codegen::largest(slot.bytes);
  }
  return total;
}

bool CompiledPlan::runs_in_place() const { return !state_->overwrites.in_place.empty(); }

void CompiledPlan::compile() const { state_->compiled(); }

std::vector<backends::BufferPointer> CompiledPlan::run(
    std::span<const backends::BufferPointer> inputs, std::span<const uint64_t> parameters,
    graph::Origins origins, std::span<const backends::BufferPointer> prepared) const {
  State& state = *state_;
  const Run run{state.program, *state.device, origins, inputs, parameters};
  if (is_run_checked()) [[unlikely]] {
    check_run(run);
  }
  // All is allocated before anything runs, so that a failure leaves donated inputs as they were.
  absl::InlinedVector<backends::BufferPointer, 8> buffers;
  buffers.reserve(state.slots.slots.size());
  for (const Slot& slot : state.slots.slots) {
    buffers.push_back(slot.is_allocated()
                          ? state.device->allocate(state.value(slot.bytes, parameters))
                      : slot.input >= 0 ? inputs[slot.input]
                                        : prepared[slot.prepared]);
  }
  for (const int slot : state.overwrites.copied) buffers[slot] = backends::copy_of(*buffers[slot]);
  for (const GatherCheck& check : state.checks) buffers[check.slot]->is_awaited = true;
  std::optional<process::Uninterrupted> uninterrupted;
  if (runs_in_place()) {
    compile();
    backends::check_mappings(inputs);
    uninterrupted.emplace();
    for (const int slot : state.overwrites.in_place) buffers[slot]->stamp = 0;
  }
  const std::vector<uint64_t> own_scalars = state.own_scalars(parameters);
  const std::span<const uint64_t> scalars = state.scalars ? own_scalars : parameters;
  if (is_observed()) [[unlikely]] {
    std::vector<KernelTime> times;
    state.compiled().run(buffers, scalars, &times);
    report_run(*this, run, times);
  } else {
    state.compiled().run(buffers, scalars, nullptr);
  }
  state.device->flush();

  backends::check_mappings(inputs);

  for (const GatherCheck& check : state.checks) {
    if (state.value(check.count, parameters) == 0) continue;
    uint64_t result = 0;
    buffers[check.slot]->read(std::as_writable_bytes(std::span(&result, 1)));
    check_gather(check, result, state.value(check.size, parameters), origins);
  }
  std::vector<backends::BufferPointer> outputs;
  const std::span<const int> slots = state.slots.of_output;
  outputs.reserve(slots.size());
  for (const int slot : slots) {
    // An output that is an input must not follow what another library writes there later.
    if (buffers[slot] && buffers[slot]->is_volatile()) {
      buffers[slot] = backends::copy_of(*buffers[slot]);
    }
    // A buffer has been moved out already if an earlier output is the same.
    outputs.push_back(buffers[slot] ? std::move(buffers[slot])
                                    : outputs[std::ranges::find(slots, slot) - slots.begin()]);
  }
  return outputs;
}

}  // namespace quorem::planning
