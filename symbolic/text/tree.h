#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "quorem/symbolic/formula.h"

namespace quorem::symbolic {

using Operator = Formula::Operator;

namespace detail {

/// The nodes of formulas, hash-consed. A node comes after its operands.
class Tree {
 public:
  using Id = int;
  static constexpr Id kNone = -1;

  struct Node {
    Operator op = Operator::Constant;
    std::array<Id, 3> slots = {kNone, kNone, kNone};
    /// A constant or a variable.
    Index leaf;

    std::span<const Id> operands() const;
    bool operator==(const Node&) const = default;
    template <typename State>
    friend State AbslHashValue(State state, const Node& node) {
      return State::combine(std::move(state), node.op, node.slots, node.leaf.hash());
    }
  };

  Id leaf(const Index& index);
  /// The negation of a constant is a constant.
  Id make(Operator op, Id first = kNone, Id second = kNone, Id third = kNone);

  const Node& operator[](Id id) const { return nodes_[id]; }
  /// For each node up to `root`, how many of the nodes under `root` use it. The root has one use.
  std::vector<int> uses(Id root) const;
  Complexity cost(Id root) const;
  /// The value of each node under `root`, with `substitution` made in the leaves.
  std::vector<Expression> values(Id root, const Substitution& substitution = {}) const;

  /// Set where the text would be too long with each shared node written out.
  bool names_shared_nodes = false;

  static const Tree& of(const Formula& formula) { return *formula.tree_; }
  static Id root_of(const Formula& formula) { return formula.root_; }

 private:
  Id intern(Node node);

  std::vector<Node> nodes_;
  absl::flat_hash_map<Node, Id> ids_;
};

}  // namespace detail

using detail::Tree;

/// Python syntax.
std::string python_text(const Tree& tree, Tree::Id root);

}  // namespace quorem::symbolic
