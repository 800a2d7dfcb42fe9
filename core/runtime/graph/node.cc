#include "core/runtime/graph/node.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "symbolic/process/locks.h"

namespace quorem::graph {
namespace {

std::atomic<uint64_t> reads_begun = 0;
thread_local uint64_t own_read = 0;
std::atomic<uint64_t> epochs_begun = 0;
thread_local int open_bodies = 0;

/// `explain` quotes the lines of views, and an index out of range gives that of its op.
bool notes_origin(const Primitive& primitive) {
  return std::holds_alternative<Move>(primitive) || std::holds_alternative<Gather>(primitive) ||
         std::holds_alternative<Scatter>(primitive) || OriginRequest::exists();
}

}  // namespace

uint64_t begin_read() { return own_read = reads_begun.fetch_add(1, std::memory_order_relaxed) + 1; }
uint64_t current_read() { return own_read; }

BodyScope::BodyScope() : epoch_(epochs_begun.fetch_add(1, std::memory_order_relaxed) + 1) {
  ++open_bodies;
}
BodyScope::~BodyScope() { --open_bodies; }
bool BodyScope::is_open() { return open_bodies > 0; }
uint64_t BodyScope::current_epoch() { return epochs_begun.load(std::memory_order_relaxed); }

std::unique_lock<std::mutex> lock_graphs() { return process::lock(process::Lock::Graphs); }

Node::Node(Primitive primitive, DType dtype, Shape shape, backends::Device& device,
           std::vector<NodePointer> operands, uint64_t bits)
    : primitive_(std::move(primitive)),
      shape_(std::move(shape)),
      operands_(std::move(operands)),
      device_(&device),
      origin_(notes_origin(primitive_) ? current_origin() : nullptr),
      bits_(bits),
      dtype_(dtype),
      traced_(std::holds_alternative<Input>(primitive_) ||
              std::ranges::any_of(operands_, &Node::is_traced)) {
  int spanned = 0;
  for (const NodePointer& operand : operands_) {
    if (operand->is_realized()) continue;
    const int between = operand->made_after_ != made_after_ ? 1 : 0;
    spanned = std::max(spanned, operand->reads_spanned() + between);
  }
  set_reads_spanned(spanned);
}

Node::Node(const Node& node, std::vector<NodePointer> operands)
    : primitive_(operands.empty() ? Input{} : node.primitive_),
      shape_(node.shape_),
      operands_(std::move(operands)),
      device_(node.device_),
      origin_(node.origin()),
      annotation_(node.annotation_),
      dtype_(node.dtype_),
      traced_(true) {}

Node::Node(backends::BufferPointer buffer, DType dtype, Shape shape)
    : shape_(std::move(shape)),
      buffer_(std::move(buffer)),
      device_(&buffer_->device()),
      origin_(nullptr),
      dtype_(dtype),
      realized_(true) {}

// Destruction is iterative: the outermost destructor drops the operands of all the others, so that
// a long chain cannot overflow the stack.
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

Node::Notes& Node::edit_notes() {
  if (notes_ == nullptr) notes_ = std::make_unique<Notes>();
  return *notes_;
}

std::vector<NodePointer> Node::set_buffer(backends::BufferPointer buffer) {
  if (is_realized()) return {};
  buffer_ = std::move(buffer);
  realized_.store(true, std::memory_order_release);
  return std::exchange(operands_, {});
}

NodePointer alias(const NodePointer& node) {
  return std::make_shared<Node>(Move{symbolic::Reshape{node->shape()}}, node->dtype(),
                                node->shape(), node->device(), std::vector{node});
}

double bytes_of(const Node& node) {
  auto bytes = static_cast<double>(itemsize(node.dtype()));
  for (const Index& size : node.shape()) bytes *= static_cast<double>(size.offset());
  return bytes;
}

std::vector<const NodePointer*> post_order(std::span<const NodePointer> outputs, uint64_t epoch) {
  std::vector<const NodePointer*> order;
  absl::flat_hash_set<const Node*> entered;
  std::vector<std::pair<const NodePointer*, size_t>> path;
  for (const NodePointer& output : outputs) {
    if (entered.insert(output.get()).second) path.emplace_back(&output, 0);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next == (*node)->operands().size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const NodePointer& operand = (*node)->operands()[next++];
                 operand->epoch() >= epoch && entered.insert(operand.get()).second) {
        path.emplace_back(&operand, 0);
      }
    }
  }
  return order;
}

}  // namespace quorem::graph
