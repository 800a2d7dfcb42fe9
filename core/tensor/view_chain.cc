#include "core/tensor/view_chain.h"

#include <algorithm>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/runtime/graph/lineage.h"
#include "core/tensor/roles/propagation.h"
#include "core/tensor/roles/roles.h"

namespace quorem::runtime {
namespace {

/// What `node` stands for, while that lives.
graph::NodePointer original_of(const graph::NodePointer& node) {
  graph::NodePointer original = graph::identity_of(node).lock();
  return original != nullptr ? original : node;
}

}  // namespace

ViewChain::ViewChain(std::string_view operation, const Tensor& view,
                     const std::optional<Tensor>& wanted, Stop stop)
    : source(view) {
  auto lock = graph::lock_graphs();
  const auto is_wanted = [&] {
    return wanted && graph::is_same_identity(source.node(), wanted->node());
  };
  while (!is_wanted() && (links.empty() || !source.node()->is_source())) {
    const graph::Node* node = graph::as_view(*source.node());
    if (node == nullptr || (!wanted && graph::is_filled(*node))) break;
    const std::vector<graph::NodePointer>& operands = node->operands();
    links.push_back({std::get<graph::Move>(node->primitive()).movement, source,
                     node->origin() != nullptr ? node->origin()->line : nullptr,
                     operands.size() > 1 ? operands[1] : nullptr});
    const auto* annotation = static_cast<const roles::Annotation*>(node->annotation());
    source =
        Tensor(original_of(operands[0]), annotation != nullptr ? annotation->operands[0] : nullptr);
    if (!wanted && stop == Stop::AtNames && source.roles() && source.roles()->declared) break;
  }
  if (wanted && !is_wanted()) {
    throw std::invalid_argument(
        message(operation, ": the tensor of shape ", view.shape(), " is not a view of the source, ",
                wanted->shape(), "; only movements may lie between them, with no call of realize"));
  }
  lock.unlock();
  if (wanted) source = *wanted;
  std::ranges::reverse(links);
}

std::vector<symbolic::Movement> ViewChain::movements() const {
  std::vector<symbolic::Movement> all;
  all.reserve(links.size());
  for (const Link& link : links) all.push_back(link.movement);
  return all;
}

}  // namespace quorem::runtime
