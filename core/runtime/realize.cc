#include "core/runtime/realize.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "core/plan/observer.h"
#include "core/runtime/plan_cache.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"
#include "symbolic/process/locks.h"

namespace quorem {
namespace runtime {
namespace {

using backends::BufferPointer;
using graph::NodePointer;

/// Waiters watch this. A condition variable would count, in a child, waiters that it does not have.
std::atomic<uint64_t> claims_ended = 0;

/// What is let go of under the graphs' lock is destroyed after it.
using Dropped = std::vector<std::vector<NodePointer>>;

/// Needs the graphs' lock.
void publish(std::span<const NodePointer> outputs, std::span<const BufferPointer> buffers,
             Dropped& dropped) {
  for (size_t k = 0; k < buffers.size(); ++k) dropped[k] = outputs[k]->set_buffer(buffers[k]);
}

/// Runs a plan that writes over its inputs, which nobody else may then read. Returns false, having
/// run nothing, if another thread or a signal handler has come to see them since `flat` was made.
bool realize_in_place(std::span<const NodePointer> outputs, graph::FlatGraph& flat,
                      const planning::CompiledPlan& plan) {
  plan.compile();
  flat.inputs.clear();
  // Destroying a node may need Python's lock, so these outlast the delay.
  graph::FlatGraph now;
  Dropped dropped(outputs.size());
  const process::ForkDelay delay;
  {
    const auto lock = graph::lock_graphs();
    now = graph::flatten(outputs, graph::Purpose::Realize);
    if (now.reads_claimed_node || now.program != flat.program) return false;
    for (const NodePointer& output : outputs) output->set_claimed(true);
  }
  std::vector<BufferPointer> buffers;
  const absl::Cleanup end_claim = [&] {
    const auto lock = graph::lock_graphs();
    publish(outputs, buffers, dropped);
    for (const NodePointer& output : outputs) output->set_claimed(false);
    ++claims_ended;
  };
  buffers = plan.run(input_buffers(now), flat.parameters);
  return true;
}

/// Returns false if it must be tried again.
bool try_to_realize(std::span<const NodePointer> outputs) {
  graph::FlatGraph flat = snapshot(outputs, graph::Purpose::Realize);
  std::vector<BufferPointer> inputs = input_buffers(flat);
  const PlanPointer plan =
      PlanCache::shared().find_general(flat.program, outputs.front()->device(), flat.parameters);
  report_plan(*plan, flat.lines, flat.roles);
  if (plan->runs_in_place()) {
    inputs.clear();
    return realize_in_place(outputs, flat, *plan);
  }
  const std::vector<BufferPointer> buffers = plan->run(inputs, flat.parameters);
  Dropped dropped(outputs.size());
  const auto lock = graph::lock_graphs();
  publish(outputs, buffers, dropped);
  return true;
}

}  // namespace

graph::FlatGraph snapshot(std::span<const NodePointer> outputs, graph::Purpose purpose) {
  while (true) {
    auto lock = graph::lock_graphs();
    graph::FlatGraph flat = graph::flatten(outputs, purpose);
    if (!flat.reads_claimed_node) return flat;
    // The graph still owns every node, so none is destroyed here.
    flat = {};
    const uint64_t ended = claims_ended;
    lock.unlock();
    while (claims_ended == ended) {
      process::check_interruption();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void refuse_spent(const graph::Node& input) {
  const auto* placeholder = std::get_if<graph::Input>(&input.primitive());
  if (placeholder == nullptr || !placeholder->donated) return;
  throw std::logic_error(
      "this tensor was donated to a jitted function, or depends on one that was, so it has no "
      "value; use what the function returned, or donate a copy.copy of it");
}

bool has_value(const Tensor& tensor) {
  return !tensor.node()->is_traced() && snapshot({&tensor.node(), 1}).program.sizes.empty();
}

std::vector<BufferPointer> input_buffers(const graph::FlatGraph& flat) {
  if (std::ranges::any_of(flat.inputs, &graph::Node::is_traced)) {
    for (const NodePointer& input : flat.inputs) refuse_spent(*input);
    throw std::logic_error(
        "this tensor depends on an argument of a function that jit is tracing or has traced, so it "
        "has no value; return it from the function, and branch with `where`");
  }
  if (!flat.program.sizes.empty()) {
    throw ShapeError("this tensor depends on the Dim " + flat.program.sizes.front().name() +
                     ", which has a value only in a call of a function jitted over it");
  }
  std::vector<BufferPointer> buffers;
  buffers.reserve(flat.inputs.size());
  for (const NodePointer& input : flat.inputs) buffers.push_back(graph::input_buffer(*input));
  return buffers;
}

backends::Device& common_device(std::string_view operation, std::span<const Tensor> tensors) {
  backends::Device& device = tensors.front().node()->device();
  for (const Tensor& tensor : tensors) {
    if (&tensor.node()->device() != &device) {
      throw DeviceError(std::string(operation) + ": the tensors are on " + device.name() + " and " +
                        tensor.device().name() + "; move one with to_device");
    }
  }
  return device;
}

std::vector<NodePointer> nodes_of(std::span<const Tensor> tensors) {
  std::vector<NodePointer> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) nodes.push_back(tensor.node());
  return nodes;
}

}  // namespace runtime

void realize(std::span<const Tensor> tensors) {
  for (size_t first = 0; first < tensors.size(); ++first) {
    if (tensors[first].is_realized()) continue;
    std::vector<graph::NodePointer> outputs;
    for (const Tensor& tensor : tensors.subspan(first)) {
      if (!tensor.is_realized() && tensor.device() == tensors[first].device()) {
        outputs.push_back(graph::storage(tensor.node()));
      }
    }
    while (!outputs.empty() && !runtime::try_to_realize(outputs)) {
    }
  }
}

}  // namespace quorem
