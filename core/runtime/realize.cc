#include "core/runtime/realize.h"

#include <algorithm>
#include <condition_variable>
#include <stdexcept>
#include <string>

#include "core/plan/observer.h"
#include "core/runtime/plan_cache.h"
#include "quorem/errors.h"

namespace quorem {
namespace runtime {
namespace {

using backends::BufferPointer;
using graph::NodePointer;

std::condition_variable& claim_ended() {
  static auto& condition = *new std::condition_variable;
  return condition;
}

graph::FlatGraph flatten_and_claim(std::span<const NodePointer> outputs, graph::Purpose purpose) {
  auto lock = graph::lock_graphs();
  graph::FlatGraph flat = graph::flatten(outputs, purpose);
  while (flat.reads_claimed_node) {
    // The graph still owns every node, so none is destroyed here.
    flat = {};
    claim_ended().wait(lock);
    flat = graph::flatten(outputs, purpose);
  }
  if (flat.donates) {
    for (const NodePointer& output : outputs) output->set_claimed(true);
  }
  return flat;
}

/// Gives each output its buffer, if there are any, and ends the claim.
void publish(std::span<const NodePointer> outputs, const graph::FlatGraph& flat,
             std::span<const BufferPointer> buffers) {
  std::vector<std::vector<NodePointer>> dropped;
  dropped.reserve(buffers.size());
  const auto lock = graph::lock_graphs();
  for (size_t k = 0; k < buffers.size(); ++k) dropped.push_back(outputs[k]->set_buffer(buffers[k]));
  if (flat.donates) {
    for (const NodePointer& output : outputs) output->set_claimed(false);
    claim_ended().notify_all();
  }
}

void realize_on_one_device(std::span<const NodePointer> outputs) {
  graph::FlatGraph flat = flatten_and_claim(outputs, graph::Purpose::Realize);
  std::vector<BufferPointer> buffers;
  try {
    const std::vector<BufferPointer> inputs = input_buffers(flat);
    const PlanPointer plan =
        PlanCache::shared().find_general(flat.program, outputs.front()->device(), flat.parameters);
    report_plan(*plan, flat.lines, flat.roles);
    buffers = plan->run(inputs, flat.parameters);
  } catch (...) {
    publish(outputs, flat, {});
    throw;
  }
  publish(outputs, flat, buffers);
}

}  // namespace

graph::FlatGraph snapshot(std::span<const NodePointer> outputs, graph::Purpose purpose) {
  return flatten_and_claim(outputs, purpose);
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
    if (!outputs.empty()) runtime::realize_on_one_device(outputs);
  }
}

}  // namespace quorem
