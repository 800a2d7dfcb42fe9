#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/device.h"
#include "core/ir/origin.h"
#include "core/ir/program.h"

namespace quorem::graph {

class LostWrite;
class Node;
class ViewWrite;
using NodePointer = std::shared_ptr<Node>;

/// Held while operands are read or dropped. One lock serves every graph, since nodes are shared
/// freely; no kernel runs and no node is destroyed under it.
std::unique_lock<std::mutex> lock_graphs();

/// The roles of a node and its operands, behind an interface since they belong to a higher layer.
class Annotation {
 public:
  virtual ~Annotation() = default;

  /// For a trace. Empty if nothing is known.
  virtual std::string result_text() const = 0;
  virtual std::string operand_text(size_t operand) const = 0;
};

/// Numbers the reads of a process, from 1. A read is anything that computes tensors.
uint64_t begin_read();
/// The number of the last read that this thread began, or 0.
uint64_t current_read();

/// Marks the tracing of a loop's or a branch's body on this thread. Each begins a new epoch, which
/// tells the nodes of the body from those that it captures.
class BodyScope {
 public:
  BodyScope();
  ~BodyScope();
  BodyScope(const BodyScope&) = delete;
  BodyScope& operator=(const BodyScope&) = delete;

  uint64_t epoch() const { return epoch_; }
  static bool is_open();
  /// The latest that any thread has begun, or 0.
  static uint64_t current_epoch();

 private:
  uint64_t epoch_;
};

/// One value of a lazy graph. The value never changes; realising it swaps how it is known, from a
/// primitive over operands to a buffer.
class Node {
 public:
  /// Given an Input, makes a placeholder: an argument of a function that is being traced. `bits` is
  /// the value of a Parameter, which kernels take as a scalar argument.
  Node(Primitive primitive, DType dtype, Shape shape, backends::Device& device,
       std::vector<NodePointer> operands = {}, uint64_t bits = 0);
  Node(backends::BufferPointer buffer, DType dtype, Shape shape);
  /// Makes a description of `node`, which has no value: the same view of `operands`, or a
  /// placeholder if there are none. See core/runtime/graph/lineage.h.
  Node(const Node& node, std::vector<NodePointer> operands);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// Rarely used fields, allocated on demand. They need `lock_graphs` once the node is shared.
  struct Notes {
    /// The node that this one stands for, as a snapshot or a description of it.
    std::optional<std::weak_ptr<Node>> original;
    /// Of a realised view, its description. See core/runtime/graph/lineage.h.
    NodePointer lineage;
    /// Of a description, how many views it is from its source.
    int depth = 0;
    /// Of a volatile node, the copy of its values that was made last.
    std::weak_ptr<Node> snapshot;
    /// Of a node whose view was assigned to. See core/runtime/graph/view_writes.h.
    std::shared_ptr<LostWrite> lost_write;
    /// Of a Control, the Results that a read of one of them should store too.
    std::vector<std::weak_ptr<Node>> results;
  };
  const Notes* notes() const { return notes_.get(); }
  Notes& edit_notes();

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  backends::Device& device() const { return *device_; }
  /// The block format, if this is a Decode. A Decode is never realised: its operand is instead.
  std::optional<BlockFormat> format() const {
    const auto* decode = std::get_if<Decode>(&primitive_);
    return decode != nullptr ? std::optional(decode->format) : std::nullopt;
  }
  /// Whether it depends on a placeholder, and so has no value.
  bool is_traced() const { return traced_; }
  /// Null unless it is a view, a gather or a scatter, or there was an OriginRequest at the time.
  const Origin* origin() const { return origin_.load(std::memory_order_acquire); }
  /// Notes that the user's code was given it.
  void mark_result() { origin_.store(as_result(origin()), std::memory_order_release); }
  /// Null if no operand had roles. It is set before the node is shared.
  const Annotation* annotation() const { return annotation_.get(); }
  void annotate(std::shared_ptr<const Annotation> annotation) {
    annotation_ = std::move(annotation);
  }

  bool is_realized() const { return realized_.load(std::memory_order_acquire); }
  /// Of a realised node.
  const backends::BufferPointer& buffer() const { return buffer_; }

  /// Whether its values are those of memory that another library may write at any time.
  bool is_volatile() const { return is_realized() ? buffer_->is_volatile() : is_volatile_view_; }
  /// Marks a strided view of such memory. To be called before the node is shared.
  void mark_volatile_view() { is_volatile_view_ = true; }

  /// Whether the user asked for it to be realised, which makes it the source of its views.
  bool is_source() const { return is_source_.load(std::memory_order_relaxed); }
  void mark_source() { is_source_.store(true, std::memory_order_relaxed); }

  /// The assignment to a view that gave this value, if any. It is set before the node is shared.
  const std::shared_ptr<ViewWrite>& view_write() const { return view_write_; }
  void set_view_write(std::shared_ptr<ViewWrite> write) { view_write_ = std::move(write); }

  /// How often a Tensor that held it was assigned another value.
  uint32_t replacements() const { return replacements_.load(std::memory_order_relaxed); }
  void note_replaced() { replacements_.fetch_add(1, std::memory_order_relaxed); }

  /// Whether it is an alias that `stop_gradient` made. It is set before the node is shared.
  bool stops_gradient() const { return stops_gradient_; }
  void mark_stops_gradient() { stops_gradient_ = true; }

  /// The epoch of BodyScope in which it was made.
  uint64_t epoch() const { return epoch_; }
  /// The `current_read` when it was made.
  uint64_t made_after() const { return made_after_; }
  /// An upper bound on how many reads came between the steps of a pending chain that ends here.
  int reads_spanned() const { return reads_spanned_.load(std::memory_order_relaxed); }
  void set_reads_spanned(int count) { reads_spanned_.store(count, std::memory_order_relaxed); }

  // The rest need `lock_graphs`.

  /// The first read that computed it, or 0.
  uint64_t first_read() const { return first_read_; }
  void set_first_read(uint64_t read) { first_read_ = read; }

  /// Of a node that is not realised.
  const Primitive& primitive() const { return primitive_; }
  const std::vector<NodePointer>& operands() const { return operands_; }
  uint64_t bits() const { return bits_; }

  /// Whether a run is computing this node in place, overwriting inputs that nobody else may then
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
  std::atomic<const Origin*> origin_;
  std::shared_ptr<const Annotation> annotation_;
  std::shared_ptr<ViewWrite> view_write_;
  std::unique_ptr<Notes> notes_;
  uint64_t bits_ = 0;
  uint64_t made_after_ = current_read();
  uint64_t epoch_ = BodyScope::current_epoch();
  uint64_t first_read_ = 0;
  std::atomic<int> reads_spanned_ = 0;
  std::atomic<uint32_t> replacements_ = 0;
  DType dtype_;
  bool traced_ = false;
  bool claimed_ = false;
  bool is_volatile_view_ = false;
  bool stops_gradient_ = false;
  std::atomic<bool> is_source_ = false;
  std::atomic<bool> realized_ = false;
};

/// The node whose buffer holds the values of `node`: itself, or the blocks that it decodes.
inline const NodePointer& storage(const NodePointer& node) {
  return node->format() ? node->operands().front() : node;
}

/// The same value as a new node: an identity reshape, which `flatten` drops.
NodePointer alias(const NodePointer& node);

/// The size of a node whose shape has no Dim. A double, since a view's may overflow int64.
double bytes_of(const Node& node);

/// The nodes that `outputs` are computed from, and themselves, each after its operands. Pointers to
/// the graph's own pointers, which add no owner. Operands from before `epoch` are left out. Needs
/// `lock_graphs`.
std::vector<const NodePointer*> post_order(std::span<const NodePointer> outputs,
                                           uint64_t epoch = 0);

}  // namespace quorem::graph
