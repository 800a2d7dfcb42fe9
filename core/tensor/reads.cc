#include "core/tensor/reads.h"

#include <memory>
#include <utility>

#include "core/ir/interpreter/interpreter.h"
#include "core/runtime/graph/view_writes.h"
#include "core/runtime/realize.h"

namespace quorem {
namespace reads {
namespace {

using graph::NodePointer;

void realize_pending(std::span<const Tensor> tensors, bool with_volatile) {
  if (runtime::ReadLog* log = runtime::ReadLog::current()) log->add(nodes_of(tensors));
  if (graph::has_lost_writes()) graph::refuse_lost_writes(nodes_of(tensors));
  const auto is_wanted = [with_volatile](const Tensor& x) {
    return !x.is_realized() && (with_volatile || !x.node()->is_volatile());
  };
  for (size_t first = 0; first < tensors.size(); ++first) {
    if (!is_wanted(tensors[first])) continue;
    std::vector<NodePointer> outputs;
    for (const Tensor& tensor : tensors.subspan(first)) {
      if (is_wanted(tensor) && tensor.device() == tensors[first].device()) {
        outputs.push_back(graph::storage(tensor.node()));
      }
    }
    if (!outputs.empty()) runtime::realize_nodes(std::move(outputs));
  }
}

}  // namespace

void compute(std::span<const Tensor> tensors) { realize_pending(tensors, false); }

Tensor computed(const Tensor& x) {
  compute({&x, 1});
  if (x.is_realized()) return x;
  Tensor copy(graph::alias(x.node()), x.roles());
  compute({&copy, 1});
  return copy;
}

bool has_value(const Tensor& tensor) {
  return !tensor.node()->is_traced() &&
         runtime::snapshot({&tensor.node(), 1}).program.sizes.empty();
}

Tensor interpret(const Tensor& tensor) {
  const graph::FlatGraph flat = runtime::snapshot({&tensor.node(), 1});
  graph::validate(flat.program);
  const std::vector<backends::BufferPointer> inputs = runtime::input_buffers(flat);
  return Tensor(
      std::make_shared<graph::Node>(interpreter::run(flat.program, inputs, flat.parameters).front(),
                                    tensor.dtype(), tensor.shape()));
}

std::vector<NodePointer> nodes_of(std::span<const Tensor> tensors) {
  std::vector<NodePointer> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) nodes.push_back(tensor.node());
  return nodes;
}

}  // namespace reads

void realize(std::span<const Tensor> tensors) {
  reads::realize_pending(tensors, true);
  for (const Tensor& tensor : tensors) graph::storage(tensor.node())->mark_source();
}

}  // namespace quorem
