#include <algorithm>
#include <ranges>
#include <string>

#include "absl/strings/str_cat.h"
#include "symbolic/text/tree.h"

namespace quorem::symbolic {
namespace {

/// How tightly an operator binds. A division is ranked below a product so that `2*(i // 3)` and
/// `(i // 3)*n` both have brackets.
enum class Binding : uint8_t { Select, Or, And, Not, Comparison, Sum, Division, Product, Atom };

Binding binding_of(Operator op) {
  switch (op) {
    case Operator::Select:
      return Binding::Select;
    case Operator::Or:
      return Binding::Or;
    case Operator::And:
      return Binding::And;
    case Operator::Not:
      return Binding::Not;
    case Operator::Less:
    case Operator::LessEqual:
    case Operator::Greater:
    case Operator::GreaterEqual:
    case Operator::Equal:
    case Operator::NotEqual:
      return Binding::Comparison;
    case Operator::Add:
    case Operator::Subtract:
      return Binding::Sum;
    case Operator::FloorDivide:
    case Operator::Remainder:
      return Binding::Division;
    case Operator::Multiply:
    case Operator::Negate:
      return Binding::Product;
    default:
      return Binding::Atom;
  }
}

/// Writes text that Python reads back as the same tree.
class PythonPrinter {
 public:
  using Id = Tree::Id;

  PythonPrinter(const Tree& tree, Id root) : tree_(tree), uses_(tree.uses(root)) {
    print(root, Binding::Select);
  }

  std::string take() && { return std::move(text_); }

 private:
  bool is_named(Id id) const {
    return tree_.names_shared_nodes && uses_[id] > 1 && !tree_[id].operands().empty() &&
           binding_of(tree_[id].op) >= Binding::Sum;
  }

  /// Whether a node is `a <= b and b < c`, which is written `a <= b < c`.
  bool is_chain(Id id) const {
    const Tree::Node& node = tree_[id];
    const auto rises = [&](Id link) {
      return tree_[link].op == Operator::Less || tree_[link].op == Operator::LessEqual;
    };
    return node.op == Operator::And && rises(node.slots[0]) && rises(node.slots[1]) &&
           tree_[node.slots[0]].slots[1] == tree_[node.slots[1]].slots[0];
  }

  Binding binding(Id id) const {
    return is_chain(id) ? Binding::Comparison : binding_of(tree_[id].op);
  }

  void print(Id id, Binding least) {
    if (is_named(id)) {
      const auto [entry, is_new] = names_.try_emplace(id, names_.size());
      absl::StrAppend(&text_, is_new ? "(_" : "_", entry->second, is_new ? " := " : "");
      if (!is_new) return;
    } else if (binding(id) < least) {
      text_ += '(';
    } else {
      print_bare(id);
      return;
    }
    print_bare(id);
    text_ += ')';
  }

  void print_bare(Id id) {
    const Tree::Node& node = tree_[id];
    const auto [first, second, third] = node.slots;
    if (node.op == Operator::Constant) {
      absl::StrAppend(&text_, node.leaf.offset());
    } else if (node.op == Operator::Variable) {
      text_ += node.leaf.name();
    } else if (node.operands().empty()) {
      text_ += to_string(node.op);
    } else if (node.op == Operator::Negate || node.op == Operator::Not) {
      text_ += node.op == Operator::Not ? "not " : "-";
      print(first, node.op == Operator::Not ? Binding::Not : Binding::Atom);
    } else if (node.op == Operator::Select) {
      print(first, Binding::Or);
      text_ += " if ";
      print(second, Binding::Or);
      text_ += " else ";
      print(third, Binding::Select);
    } else if (node.op == Operator::Minimum || node.op == Operator::Maximum) {
      print_call(id);
    } else if (is_chain(id)) {
      print_bare(first);
      print_right_part(second);
    } else {
      print_infix(id);
    }
  }

  /// `min(min(a, b), c)` is `min(a, b, c)`, unless the inner one is used again.
  void print_call(Id id) {
    const Operator op = tree_[id].op;
    std::vector<Id> later = {tree_[id].slots[1]};
    for (id = tree_[id].slots[0]; tree_[id].op == op && uses_[id] == 1; id = tree_[id].slots[0]) {
      later.push_back(tree_[id].slots[1]);
    }
    text_ += to_string(op);
    text_ += '(';
    print(id, Binding::Select);
    for (const Id operand : later | std::views::reverse) {
      text_ += ", ";
      print(operand, Binding::Select);
    }
    text_ += ')';
  }

  /// A long sum nests to the left, and is walked with a loop.
  void print_infix(Id id) {
    const Binding own = binding(id);
    std::vector<Id> spine = {id};
    Id first = tree_[id].slots[0];
    while (own != Binding::Comparison && binding(first) == own && !is_named(first) &&
           tree_[first].operands().size() == 2) {
      spine.push_back(first);
      first = tree_[first].slots[0];
    }
    // `and` within `or` needs no brackets, but is easier to read with them.
    print(first, own == Binding::Comparison ? Binding::Sum
                 : own == Binding::Or       ? Binding::Not
                                            : own);
    for (const Id link : spine | std::views::reverse) print_right_part(link);
  }

  /// An infix operator and its right operand.
  void print_right_part(Id id) {
    const Tree::Node& node = tree_[id];
    const Binding own = binding_of(node.op);
    const std::string_view space = node.op == Operator::Multiply ? "" : " ";
    text_.append(space).append(to_string(node.op)).append(space);
    print(node.slots[1], own >= Binding::Division     ? Binding::Atom
                         : own == Binding::Sum        ? Binding::Division
                         : own == Binding::Comparison ? Binding::Sum
                                                      : Binding::Not);
  }

  const Tree& tree_;
  std::vector<int> uses_;
  absl::flat_hash_map<Id, size_t> names_;
  std::string text_;
};

}  // namespace

std::string_view to_string(Operator op) {
  static constexpr std::string_view kSpellings[] = {
      "constant", "variable", "-", "+",  "-", "*",  "//", "%",  "min", "max", "if",
      "True",     "False",    "<", "<=", ">", ">=", "==", "!=", "and", "or",  "not"};
  static_assert(std::size(kSpellings) == static_cast<size_t>(Operator::Not) + 1);
  return kSpellings[static_cast<size_t>(op)];
}

std::string python_text(const Tree& tree, Tree::Id root) {
  return PythonPrinter(tree, root).take();
}

}  // namespace quorem::symbolic
