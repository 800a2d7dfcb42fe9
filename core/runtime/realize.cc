#include "core/runtime/realize.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <iterator>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/runtime/graph/reuse.h"
#include "core/runtime/observer.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/slices.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"
#include "symbolic/process/locks.h"

namespace quorem::runtime {
namespace {

using backends::BufferPointer;
using graph::NodePointer;

/// Counts the in-place runs that have ended, for waiting threads to poll. After a fork, a condition
/// variable would count waiters that the child does not have.
std::atomic<uint64_t> claims_ended = 0;

thread_local ReadLog* read_log = nullptr;

/// Nodes that are released under the graphs' lock, kept to be destroyed once it is unlocked.
using Dropped = std::vector<std::vector<NodePointer>>;

/// Needs the graphs' lock.
void publish(std::span<const NodePointer> outputs, std::span<const BufferPointer> buffers,
             Dropped& dropped) {
  for (size_t k = 0; k < buffers.size(); ++k) graph::keep_lineage(outputs[k]);
  for (size_t k = 0; k < buffers.size(); ++k) dropped[k] = outputs[k]->set_buffer(buffers[k]);
}

/// Runs a plan that writes over its inputs, which nobody else may then read. Returns false, having
/// run nothing, if another thread or a signal handler has come to see them since `flat` was made.
bool realize_in_place(std::span<const NodePointer> outputs, graph::FlatGraph& flat,
                      const BoundPlan& bound) {
  bound.plan->compile();
  flat.inputs.clear();
  // Destroying a node may need the GIL, so these must outlive the ForkDelay.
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
  buffers = bound.plan->run(input_buffers(now), bound.parameters, now.origins);
  return true;
}

/// Returns false if it must be tried again.
bool try_to_realize(std::span<const NodePointer> outputs, graph::FlatGraph flat) {
  std::vector<BufferPointer> inputs = input_buffers(flat);
  std::vector<BufferPointer> buffers;
  if (!planning::is_observed()) buffers = copy_slices(flat.program, inputs);
  if (buffers.empty()) {
    const BoundPlan bound = PlanCache::shared().find_general(
        flat.program, outputs.front()->device(), std::move(flat.parameters));
    report_plan(*bound.plan, flat.origins, flat.roles);
    if (bound.plan->runs_in_place()) {
      inputs.clear();
      return realize_in_place(outputs, flat, bound);
    }
    buffers = bound.plan->run(inputs, bound.parameters, flat.origins);
  }
  Dropped dropped(outputs.size());
  const auto lock = graph::lock_graphs();
  publish(outputs, buffers, dropped);
  return true;
}

void add_other_results(std::vector<NodePointer>& outputs) {
  std::vector<NodePointer> others;
  const auto lock = graph::lock_graphs();
  others = graph::other_results(outputs);
  for (const NodePointer& other : others) {
    if (!other->is_realized() && std::ranges::count(outputs, other) == 0) outputs.push_back(other);
  }
}

void realize_exactly(std::span<const NodePointer> outputs) {
  while (!try_to_realize(outputs, snapshot(outputs, graph::Purpose::Realize))) {
  }
}

}  // namespace

void realize_nodes(std::vector<NodePointer> outputs) {
  graph::begin_read();
  if (planning::is_run_checked()) {
    for (const NodePointer& output : outputs) output->mark_result();
  }
  graph::FlatGraph flat = snapshot(outputs, graph::Purpose::Realize);
  const size_t wanted = outputs.size();
  if (flat.repeats_work && flat.program.sizes.empty()) {
    const auto lock = graph::lock_graphs();
    std::ranges::move(graph::worth_storing(outputs), std::back_inserter(outputs));
  }
  if (graph::has_control_flow(flat.program)) add_other_results(outputs);
  if (outputs.size() == wanted) {
    if (!try_to_realize(outputs, std::move(flat))) realize_exactly(outputs);
    return;
  }
  flat = {};
  try {
    realize_exactly(outputs);
  } catch (const MemoryError&) {
    outputs.resize(wanted);
    realize_exactly(outputs);
  }
}

ReadLog::ReadLog() : outer_(std::exchange(read_log, this)) {}
ReadLog::~ReadLog() { read_log = outer_; }
ReadLog* ReadLog::current() { return read_log; }

void ReadLog::add(std::span<const NodePointer> nodes) {
  const auto lock = graph::lock_graphs();
  for (const NodePointer* node : graph::post_order(nodes)) nodes_.insert(graph::identity_of(*node));
}

bool ReadLog::has(const NodePointer& node) const {
  const auto lock = graph::lock_graphs();
  return nodes_.contains(graph::identity_of(node));
}

graph::FlatGraph snapshot(std::span<const NodePointer> outputs, graph::Purpose purpose,
                          std::span<const NodePointer> inputs) {
  while (true) {
    auto lock = graph::lock_graphs();
    graph::FlatGraph flat = graph::flatten(outputs, purpose, inputs);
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

void refuse_donated(const graph::Node& input) {
  const auto* placeholder = std::get_if<graph::Input>(&input.primitive());
  if (placeholder == nullptr || !placeholder->donated) return;
  throw std::logic_error(
      "this tensor was donated to a jitted function, or depends on one that was, so it has no "
      "value; use what the function returned, or donate a copy.copy of it");
}

std::vector<BufferPointer> input_buffers(const graph::FlatGraph& flat) {
  if (std::ranges::any_of(flat.inputs, &graph::Node::is_traced)) {
    for (const NodePointer& input : flat.inputs) {
      refuse_donated(*input);
      if (const auto lock = graph::lock_graphs();
          input->is_traced() && input->notes() != nullptr && input->notes()->original) {
        throw std::logic_error(
            "this is the source of a view that was computed, and nothing held it, so only its "
            "shape, dtype and roles are left; keep it in a variable to read it");
      }
    }
    throw std::logic_error(
        "this tensor depends on an argument of a function that jit is tracing or has traced, so it "
        "has no value; return it from the function, and branch with `where`. The same goes for "
        "the body of a loop and a function under vmap, whose results leave only by being returned");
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

}  // namespace quorem::runtime
