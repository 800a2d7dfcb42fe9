#include "core/tensor/operands.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <variant>

#include "backends/copy.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/lineage.h"
#include "core/runtime/graph/reuse.h"
#include "core/runtime/graph/view_writes.h"
#include "core/runtime/realize.h"
#include "core/tensor/reads.h"

namespace quorem::reads {
namespace {

/// Copying fewer bytes than this takes less time than finding and launching a kernel.
constexpr double kWorthAKernel = 1 << 18;
/// From this many bytes on, memory matters more than time. A permutation is then computed at once
/// and serves as its own snapshot, since reading it would otherwise make a second copy.
constexpr double kHuge = 1 << 28;

/// Never while `jit` traces, since a read would make the trace depend on the values.
bool is_worth_a_kernel(const graph::Node& node) {
  return graph::bytes_of(node) >= kWorthAKernel && runtime::ReadLog::current() == nullptr;
}

/// Copies a volatile buffer. Ops share one snapshot while the memory is unchanged, so that they
/// fuse as ops on one tensor do. The snapshot is marked as borrowed, so that no run overwrites it
/// while it is being compared.
graph::NodePointer snapshot_of_buffer(const graph::NodePointer& node) {
  const backends::Buffer& live = *node->buffer();
  graph::NodePointer last;
  {
    const auto lock = graph::lock_graphs();
    last = node->edit_notes().snapshot.lock();
  }
  if (last != nullptr &&
      std::memcmp(last->buffer()->host_data(), live.host_data(), live.size()) == 0) {
    return last;
  }
  const backends::BufferPointer copy = backends::copy_of(live);
  backends::BufferPointer fixed =
      backends::borrow_host_memory(copy->host_data(), copy->size(), copy);
  const auto lock = graph::lock_graphs();
  graph::NodePointer made = graph::stand_in(node, std::move(fixed));
  made->edit_notes().lost_write = node->notes()->lost_write;
  node->edit_notes().snapshot = made;
  return made;
}

/// A strided array is a view of the memory that it spans, with a cast if it holds bools whose bytes
/// are not 0 or 1.
graph::NodePointer snapshot_of(const graph::NodePointer& node) {
  graph::NodePointer operand;
  if (const auto lock = graph::lock_graphs(); !node->is_realized()) operand = node->operands()[0];
  if (operand == nullptr) return node->is_volatile() ? snapshot_of_buffer(node) : node;
  if (is_worth_a_kernel(*operand) && 2 * graph::bytes_of(*node) < graph::bytes_of(*operand)) {
    return computed(Tensor(graph::alias(node))).node();
  }
  auto made = std::make_shared<graph::Node>(node->primitive(), node->dtype(), node->shape(),
                                            node->device(), std::vector{snapshot_of(operand)});
  const auto lock = graph::lock_graphs();
  made->edit_notes().original = graph::identity_of(node);
  return made;
}

void compute_if_overdue(const graph::NodePointer& node) {
  if (const auto lock = graph::lock_graphs(); !graph::is_overdue(node)) return;
  const Tensor state(node);
  if (has_value(state)) compute({&state, 1});
}

}  // namespace

graph::NodePointer as_operand(const graph::NodePointer& node) {
  if (node->view_write() != nullptr) node->view_write()->mark_read();
  if (node->is_volatile() && !graph::is_empty(node->shape())) return snapshot_of(node);
  if (node->reads_spanned() >= graph::kReadsBetweenChecks && !node->is_realized() &&
      !node->is_traced()) {
    compute_if_overdue(node);
  }
  return node;
}

bool is_cheaper_than_snapshot(const graph::Primitive& primitive, const Shape& shape,
                              const std::vector<Tensor>& operands) {
  const graph::Node& source = *operands.front().node();
  if (!source.is_volatile() || !is_worth_a_kernel(source)) return false;
  const auto* move = std::get_if<graph::Move>(&primitive);
  const bool selects = move != nullptr ? !symbolic::pads(move->movement)
                                       : std::holds_alternative<graph::Reduce>(primitive) ||
                                             std::holds_alternative<graph::Gather>(primitive);
  const std::optional<int64_t> count = graph::constant_count(shape);
  const bool is_huge_permutation = move != nullptr && graph::bytes_of(source) >= kHuge &&
                                   std::holds_alternative<symbolic::Permute>(move->movement);
  return selects && count && (*count < operands.front().size() / 2 || is_huge_permutation) &&
         std::ranges::all_of(operands, has_value);
}

Tensor unshared(const Tensor& x) {
  const graph::NodePointer& stored = graph::storage(x.node());
  // A trace must see through to a captured tensor, which may be another at the next call.
  if (!stored->is_realized() || stored->buffer()->mapping == nullptr ||
      runtime::ReadLog::current() != nullptr) {
    return Tensor(as_operand(x.node()), x.roles());
  }
  auto copy = std::make_shared<graph::Node>(backends::copy_of(*stored->buffer()), stored->dtype(),
                                            stored->shape());
  if (const std::optional<BlockFormat> format = x.format()) {
    copy = std::make_shared<graph::Node>(graph::Decode{*format}, x.dtype(), x.shape(),
                                         stored->device(), std::vector{copy});
  }
  return Tensor(std::move(copy), x.roles());
}

}  // namespace quorem::reads
