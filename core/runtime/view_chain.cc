#include "core/runtime/view_chain.h"

#include <algorithm>
#include <stdexcept>

#include "core/message.h"
#include "core/roles/roles.h"

namespace quorem::runtime {
namespace {

/// `zeros` and `full` are held as views of one number, but to the user their cells are distinct.
bool is_filled(const graph::Node& node) {
  const auto behind = [](const graph::Node* view, const auto& movement) -> const graph::Node* {
    const auto* move = view == nullptr || view->is_realized()
                           ? nullptr
                           : std::get_if<graph::Move>(&view->primitive());
    const bool matches =
        move != nullptr && std::holds_alternative<std::decay_t<decltype(movement)>>(move->movement);
    return matches ? view->operands().front().get() : nullptr;
  };
  const graph::Node* number = behind(behind(&node, symbolic::Expand()), symbolic::Reshape());
  return number != nullptr && !number->is_realized() &&
         (std::holds_alternative<graph::Constant>(number->primitive()) ||
          std::holds_alternative<graph::Parameter>(number->primitive()));
}

}  // namespace

ViewChain::ViewChain(std::string_view operation, const Tensor& view,
                     const std::optional<Tensor>& wanted, Stop stop)
    : source(view) {
  const graph::NodePointer last = wanted ? wanted->node() : nullptr;
  for (const auto lock = graph::lock_graphs(); source.node() != last && !source.is_realized();) {
    const graph::Node& node = *source.node();
    const auto* move = std::get_if<graph::Move>(&node.primitive());
    if (move == nullptr || (!wanted && is_filled(node))) break;
    const std::vector<graph::NodePointer>& operands = node.operands();
    links.push_back({move->movement, source, operands.size() > 1 ? operands[1] : nullptr});
    source = Tensor(operands[0], node.annotation() ? node.annotation()->operands[0] : nullptr);
    if (!wanted && stop == Stop::AtNames && source.roles() && source.roles()->declared) break;
  }
  if (wanted && source.node() != last) {
    throw std::invalid_argument(
        message(operation, ": the tensor of shape ", view.shape(), " is not a view of the source, ",
                wanted->shape(), "; only movements may lie between them, none yet realised"));
  }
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
