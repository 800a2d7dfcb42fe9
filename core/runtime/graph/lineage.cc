#include "core/runtime/graph/lineage.h"

#include <type_traits>
#include <utility>
#include <vector>

namespace quorem::graph {
namespace {

/// A loop that reads a view of its last view at each turn would otherwise grow without end.
constexpr int kLongestLineage = 4096;

bool is_number(const Node& node) {
  return !node.is_realized() && (std::holds_alternative<Constant>(node.primitive()) ||
                                 std::holds_alternative<Parameter>(node.primitive()));
}

bool is_pending_view(const Node& node) {
  return !node.is_realized() && std::holds_alternative<Move>(node.primitive()) && !is_filled(node);
}

NodePointer describe(const NodePointer& node, std::vector<NodePointer> operands) {
  const int depth = operands.empty() ? 0 : operands.front()->notes()->depth + 1;
  auto description = std::make_shared<Node>(*node, std::move(operands));
  description->edit_notes() = {.original = identity_of(node), .depth = depth};
  return description;
}

}  // namespace

Identity identity_of(const NodePointer& node) {
  const Node::Notes* notes = node->notes();
  return notes != nullptr && notes->original ? *notes->original : Identity(node);
}

bool is_same_identity(const NodePointer& first, const NodePointer& second) {
  const Identity one = identity_of(first);
  const Identity other = identity_of(second);
  return !one.owner_before(other) && !other.owner_before(one);
}

const Node* as_view(const Node& node) {
  if (node.is_realized()) return node.notes() != nullptr ? node.notes()->lineage.get() : nullptr;
  return std::holds_alternative<Move>(node.primitive()) ? &node : nullptr;
}

bool is_filled(const Node& node) {
  const auto behind = [](const Node* view, const auto& movement) -> const Node* {
    const auto* move =
        view == nullptr || view->is_realized() ? nullptr : std::get_if<Move>(&view->primitive());
    const bool matches =
        move != nullptr && std::holds_alternative<std::decay_t<decltype(movement)>>(move->movement);
    return matches ? view->operands().front().get() : nullptr;
  };
  const Node* number = behind(behind(&node, symbolic::Expand()), symbolic::Reshape());
  return number != nullptr && is_number(*number);
}

void keep_lineage(const NodePointer& node) {
  std::vector<const NodePointer*> views;
  const NodePointer* source = &node;
  for (; is_pending_view(**source); source = &(*source)->operands().front()) {
    views.push_back(source);
  }
  if (views.empty()) return;

  const Node::Notes* notes = (*source)->notes();
  const bool continues = notes != nullptr && notes->lineage != nullptr && !(*source)->is_source() &&
                         notes->lineage->notes()->depth < kLongestLineage;
  NodePointer lineage = continues ? notes->lineage : describe(*source, {});
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    std::vector operands = {std::move(lineage)};
    if ((**view)->operands().size() > 1) {
      const NodePointer& padding = (**view)->operands().back();
      operands.push_back(is_number(*padding) ? padding : describe(padding, {}));
    }
    lineage = describe(**view, std::move(operands));
  }
  node->edit_notes().lineage = std::move(lineage);
}

NodePointer stand_in(const NodePointer& node, backends::BufferPointer buffer) {
  auto made = std::make_shared<Node>(std::move(buffer), node->dtype(), node->shape());
  made->edit_notes().original = identity_of(node);
  if (node->notes() != nullptr) made->edit_notes().lineage = node->notes()->lineage;
  if (node->is_source()) made->mark_source();
  return made;
}

}  // namespace quorem::graph
