#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "backends/device.h"
#include "core/graph/program.h"
#include "core/graph/source_line.h"

namespace quorem::roles {
struct Annotation;
}

namespace quorem::graph {

class Node;
using NodePointer = std::shared_ptr<Node>;

/// Held while operands are read or dropped. One lock serves every graph, since nodes are shared
/// freely; no kernel runs and no node is destroyed under it.
std::unique_lock<std::mutex> lock_graphs();

/// One value of a lazy graph. The value never changes; realising it swaps how it is known, from a
/// primitive over operands to a buffer.
class Node {
 public:
  /// An Input made so is a placeholder: an argument of a function that is being traced. `word` is
  /// the value of a Parameter.
  Node(Primitive primitive, DType dtype, Shape shape, backends::Device& device,
       std::vector<NodePointer> operands = {}, uint64_t word = 0);
  Node(backends::BufferPointer buffer, DType dtype, Shape shape);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  backends::Device& device() const { return *device_; }
  /// Of a Decode. Such a node is never realised: its operand is, in its place.
  std::optional<BlockFormat> format() const {
    const auto* decode = std::get_if<Decode>(&primitive_);
    return decode != nullptr ? std::optional(decode->format) : std::nullopt;
  }
  /// Whether it depends on a placeholder, and so has no value.
  bool is_traced() const { return traced_; }
  /// The line that made it, if it is a view or there was a LineRequest at the time.
  const SourceLine* line() const { return line_; }
  /// Null if no operand had roles. It is set before the node is shared.
  const roles::Annotation* annotation() const { return annotation_.get(); }
  void annotate(std::shared_ptr<const roles::Annotation> annotation) {
    annotation_ = std::move(annotation);
  }

  bool is_realized() const { return realized_.load(std::memory_order_acquire); }
  /// Of a realised node.
  const backends::BufferPointer& buffer() const { return buffer_; }

  // The rest need `lock_graphs`.

  /// Of a node that is not realised.
  const Primitive& primitive() const { return primitive_; }
  const std::vector<NodePointer>& operands() const { return operands_; }
  uint64_t word() const { return word_; }

  /// Whether a run is computing this node over the top of its inputs, which nobody else may then
  /// read.
  bool is_claimed() const { return claimed_; }
  void set_claimed(bool claimed) { claimed_ = claimed; }

  /// Returns the operands, for the caller to drop once it has let go of the lock.
  std::vector<NodePointer> set_buffer(backends::BufferPointer buffer);

 private:
  Primitive primitive_;
  Shape shape_;
  std::vector<NodePointer> operands_;
  backends::BufferPointer buffer_;
  backends::Device* device_;
  const SourceLine* line_ =
      std::holds_alternative<Move>(primitive_) || LineRequest::exists() ? current_line() : nullptr;
  std::shared_ptr<const roles::Annotation> annotation_;
  uint64_t word_ = 0;
  DType dtype_;
  bool traced_ = false;
  bool claimed_ = false;
  std::atomic<bool> realized_ = false;
};

/// The node whose buffer holds the values of `node`: itself, or the blocks that it decodes.
inline const NodePointer& storage(const NodePointer& node) {
  return node->format() ? node->operands().front() : node;
}

}  // namespace quorem::graph
