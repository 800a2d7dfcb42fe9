#include "core/transforms/substitution.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "core/runtime/graph/node.h"
#include "core/runtime/graph/view_writes.h"

namespace quorem::transforms {
namespace {

using graph::NodePointer;

/// Needs `lock_graphs`.
NodePointer copy_over(const graph::Node& node, std::vector<NodePointer> operands) {
  const graph::OriginScope scope(node.origin());
  auto copy = std::make_shared<graph::Node>(node.primitive(), node.dtype(), node.shape(),
                                            node.device(), std::move(operands));
  if (graph::is_result(node.origin())) copy->mark_result();
  if (node.stops_gradient()) copy->mark_stops_gradient();
  if (node.view_write() != nullptr) node.view_write()->mark_used();
  if (const auto* result = std::get_if<graph::Result>(&node.primitive())) {
    auto& results = copy->operands().front()->edit_notes().results;
    results.resize(std::max<size_t>(results.size(), result->number + 1));
    results[result->number] = copy;
  }
  return copy;
}

}  // namespace

std::vector<Tensor> substitute(std::span<const Tensor> tensors,
                               std::span<const Replacement> replacements) {
  std::vector<NodePointer> roots;
  absl::flat_hash_map<const graph::Node*, NodePointer> replaced;
  uint64_t epoch = UINT64_MAX;
  for (const auto& [before, after] : replacements) {
    roots.push_back(after.node());
    replaced.emplace(before.node().get(), after.node());
    epoch = std::min(epoch, before.node()->epoch());
  }
  for (const Tensor& tensor : tensors) roots.push_back(tensor.node());

  absl::flat_hash_map<const graph::Node*, NodePointer> copies;
  const auto image = [&](const NodePointer& node) {
    const auto replacement = replaced.find(node.get());
    const NodePointer& next = replacement != replaced.end() ? replacement->second : node;
    const auto copy = copies.find(next.get());
    return copy != copies.end() ? copy->second : next;
  };
  {
    const auto lock = graph::lock_graphs();
    for (const NodePointer* node : graph::post_order(roots, epoch)) {
      if (replaced.contains(node->get())) continue;
      std::vector<NodePointer> operands;
      for (const NodePointer& operand : (*node)->operands()) operands.push_back(image(operand));
      if (operands == (*node)->operands()) continue;
      copies.emplace(node->get(), copy_over(**node, std::move(operands)));
    }
  }
  std::vector<Tensor> results;
  results.reserve(tensors.size());
  for (const Tensor& tensor : tensors) results.emplace_back(image(tensor.node()), tensor.roles());
  return results;
}

}  // namespace quorem::transforms
