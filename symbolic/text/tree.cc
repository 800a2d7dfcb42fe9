#include "symbolic/text/tree.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "symbolic/expression/integers.h"

namespace quorem::symbolic::detail {
namespace {

Expression apply_operator(const Tree::Node& node, std::span<const Expression> values) {
  const auto index = [&](size_t k) -> const Index& {
    return std::get<Index>(values[node.slots[k]]);
  };
  const auto test = [&](size_t k) -> const Predicate& {
    return std::get<Predicate>(values[node.slots[k]]);
  };
  switch (node.op) {
    case Operator::Constant:
    case Operator::Variable:
      break;
    case Operator::Negate:
      return -index(0);
    case Operator::Add:
      return index(0) + index(1);
    case Operator::Subtract:
      return index(0) - index(1);
    case Operator::Multiply:
      return index(0) * index(1);
    case Operator::FloorDivide:
      return signed_floor_divide(index(0), index(1));
    case Operator::Remainder:
      return signed_remainder(index(0), index(1));
    case Operator::Minimum:
      return minimum(index(0), index(1));
    case Operator::Maximum:
      return maximum(index(0), index(1));
    case Operator::Select:
      if (std::holds_alternative<Index>(values[node.slots[0]])) {
        return select(test(1), index(0), index(2));
      }
      return (test(1) & test(0)) | ((!test(1)) & test(2));
    case Operator::True:
      return Predicate();
    case Operator::False:
      return Predicate::never();
    case Operator::Less:
      return less(index(0), index(1));
    case Operator::LessEqual:
      return less_equal(index(0), index(1));
    case Operator::Greater:
      return less(index(1), index(0));
    case Operator::GreaterEqual:
      return less_equal(index(1), index(0));
    case Operator::Equal:
      return equal(index(0), index(1));
    case Operator::NotEqual:
      return not_equal(index(0), index(1));
    case Operator::And:
      return test(0) & test(1);
    case Operator::Or:
      return test(0) | test(1);
    case Operator::Not:
      return !test(0);
  }
  return node.leaf;
}

}  // namespace

std::span<const Tree::Id> Tree::Node::operands() const {
  return {slots.begin(), std::ranges::find(slots, kNone)};
}

Tree::Id Tree::intern(Node node) {
  const auto [entry, is_new] = ids_.try_emplace(node, static_cast<Id>(nodes_.size()));
  if (is_new) nodes_.push_back(std::move(node));
  return entry->second;
}

Tree::Id Tree::leaf(const Index& index) {
  return intern(
      {.op = index.is_constant() ? Operator::Constant : Operator::Variable, .leaf = index});
}

Tree::Id Tree::make(Operator op, Id first, Id second, Id third) {
  if (op == Operator::Negate && nodes_[first].op == Operator::Constant &&
      nodes_[first].leaf.offset() >= -kUnbounded) {
    return leaf(-nodes_[first].leaf);
  }
  return intern({.op = op, .slots = {first, second, third}});
}

std::vector<int> Tree::uses(Id root) const {
  std::vector<int> counts(root + 1);
  counts[root] = 1;
  for (Id id = root; id >= 0; --id) {
    if (counts[id] == 0) continue;
    for (const Id operand : nodes_[id].operands()) ++counts[operand];
  }
  return counts;
}

Complexity Tree::cost(Id root) const {
  const std::vector<int> counts = uses(root);
  Complexity total;
  absl::flat_hash_set<std::array<Id, 3>> divisions;
  for (Id id = 0; id <= root; ++id) {
    const Node& node = nodes_[id];
    if (counts[id] == 0 || node.operands().empty()) continue;
    ++total.operators;
    if (node.op == Operator::FloorDivide || node.op == Operator::Remainder) {
      divisions.insert(node.slots);
    }
  }
  total.divisions = std::ssize(divisions);
  return total;
}

std::vector<Expression> Tree::values(Id root, const Substitution& substitution) const {
  const std::vector<int> counts = uses(root);
  std::vector<Expression> all(counts.size());
  for (Id id = 0; id <= root; ++id) {
    if (counts[id] == 0) continue;
    const Node& node = nodes_[id];
    all[id] = node.op == Operator::Variable ? substitute(node.leaf, substitution)
                                            : apply_operator(node, all);
  }
  return all;
}

}  // namespace quorem::symbolic::detail
