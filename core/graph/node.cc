#include "core/graph/node.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "symbolic/process/locks.h"

namespace quorem::graph {

std::unique_lock<std::mutex> lock_graphs() { return process::lock(process::Lock::Graphs); }

Node::Node(Primitive primitive, DType dtype, Shape shape, backends::Device& device,
           std::vector<NodePointer> operands, uint64_t word)
    : primitive_(std::move(primitive)),
      shape_(std::move(shape)),
      operands_(std::move(operands)),
      device_(&device),
      word_(word),
      dtype_(dtype),
      traced_(std::holds_alternative<Input>(primitive_) ||
              std::ranges::any_of(operands_, &Node::is_traced)) {}

Node::Node(backends::BufferPointer buffer, DType dtype, Shape shape)
    : shape_(std::move(shape)),
      buffer_(std::move(buffer)),
      device_(&buffer_->device()),
      dtype_(dtype),
      realized_(true) {}

// The outermost destructor drops the operands of all the others, so that a long chain takes no
// stack.
Node::~Node() {
  if (operands_.empty()) return;
  thread_local std::vector<NodePointer>* pending = nullptr;
  if (pending != nullptr) {
    std::ranges::move(operands_, std::back_inserter(*pending));
    return;
  }
  pending = &operands_;
  while (!operands_.empty()) {
    const NodePointer last = std::move(operands_.back());
    operands_.pop_back();
  }
  pending = nullptr;
}

std::vector<NodePointer> Node::set_buffer(backends::BufferPointer buffer) {
  if (is_realized()) return {};
  buffer_ = std::move(buffer);
  realized_.store(true, std::memory_order_release);
  return std::exchange(operands_, {});
}

}  // namespace quorem::graph
