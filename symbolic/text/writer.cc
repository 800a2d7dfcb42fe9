// Chooses the operators that spell an expression. It uses only identities that hold for all
// integers.

#include "symbolic/text/writer.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/text/pieces.h"

namespace quorem::symbolic {
namespace {

/// Past this size, an expression is written as it is held, and shared parts are named with `:=`.
constexpr int64_t kLargestWrittenOut = 5000;
/// Past this one, a condition is split into `and` and `or` without trying its other spellings.
constexpr int64_t kLargestCompared = 64;

bool is_huge(const Index& index) { return written_size(index) > kLargestWrittenOut; }

/// The constant `left + right`, if their terms are opposite.
std::optional<int64_t> constant_sum(const Index& left, const Index& right) {
  const auto are_opposite = [](const Term& a, const Term& b) {
    return a.atom == b.atom && a.coefficient == -b.coefficient;
  };
  const __int128 total = static_cast<__int128>(left.offset()) + right.offset();
  const bool fits = std::max(magnitude(left.offset()), magnitude(right.offset())) < kUnbounded / 4;
  if (!fits || total < 0 || left.is_constant() ||
      !std::ranges::equal(left.terms(), right.terms(), are_opposite)) {
    return {};
  }
  return static_cast<int64_t>(total);
}

bool is_positive(const Piece& piece) { return piece.coefficient > 0; }

Pieces negated(Pieces pieces) {
  for (Piece& piece : pieces.list) piece.coefficient = -piece.coefficient;
  return pieces;
}

class Writer {
 public:
  using Id = Tree::Id;

  /// `whole` is all that will be written.
  Writer(Tree& tree, std::span<const Index> whole) : tree_(tree) {
    tree.names_shared_nodes = std::ranges::any_of(whole, is_huge);
    find_shared_products(whole);
  }

  Id write(const Expression& expression) {
    if (const auto* index = std::get_if<Index>(&expression)) return sum(*index);
    const auto& predicate = std::get<Predicate>(expression);
    if (predicate.is_true()) return tree_.make(Operator::True);
    const std::span<const Index> conditions = predicate.conditions();
    return junction(Junction::All, {conditions.begin(), conditions.end()});
  }

 private:
  using Memo = absl::flat_hash_map<Index, Id, std::hash<Index>>;

  bool is_plain() const { return tree_.names_shared_nodes; }

  void find_shared_products(std::span<const Index> whole) {
    const auto has_product = [](const Index& x) { return contains(x, kinds_of(Kind::Product)); };
    if (std::ranges::none_of(whole, has_product)) return;
    absl::flat_hash_set<const IndexNode*> sums;
    absl::flat_hash_set<const IndexNode*> seen;
    const auto note = [&](const Index& index) {
      if (index.is_constant() || !sums.insert(IndexNode::of(index)).second) return;
      for (const Term& term : index.terms()) {
        const IndexNode* atom = IndexNode::of(term.atom);
        if (atom->kind == Kind::Product && !seen.insert(atom).second) shared_products_.insert(atom);
      }
    };
    std::ranges::for_each(whole, note);
    for (const IndexNode* atom : atoms_of(whole)) {
      if (atom->kind != Kind::Variable) std::ranges::for_each(atom->operands, note);
    }
  }

  // Integers.

  Id sum(const Index& index) {
    if (index.is_constant() || index.kind() == Kind::Variable) return tree_.leaf(index);
    if (const auto found = sums_.find(index); found != sums_.end()) return found->second;
    const Id id = add_up(arrange(index, false));
    sums_.emplace(index, id);
    return id;
  }

  Pieces arrange(const Index& index, bool constant_is_free) {
    if (is_plain()) {
      Pieces pieces{.constant = index.offset()};
      for (const auto& [coefficient, atom] : index.terms()) {
        pieces.list.push_back({coefficient, Piece::Form::Atom, atom});
      }
      return pieces;
    }
    Pieces pieces = arranger_.arrange(index, constant_is_free);
    for (Piece& piece : pieces.list) {
      if (piece.form != Piece::Form::Remainder) continue;
      // `-(x % -6)` is no shorter than `-x % 6`.
      if (pieces.list.size() == 1 && piece.coefficient == 1 && pieces.constant == 0 &&
          !constant_is_free && piece.subject.operands()[1].is_constant()) {
        flipped_.try_emplace(piece.subject, false);
      }
      if (is_flipped(piece.subject)) piece.coefficient = -piece.coefficient;
    }
    return pieces;
  }

  /// Whether a quotient is written with both signs changed, as `x // -3` for `-x // 3`.
  bool is_flipped(const Index& quotient) {
    if (const auto found = flipped_.find(quotient); found != flipped_.end()) return found->second;
    const auto [numerator, divisor] = arranger_.fraction(quotient);
    const auto negations = [](const Index& x, const Index& y) {
      return static_cast<int>(needs_negation(x)) + static_cast<int>(needs_negation(y));
    };
    const int now = negations(numerator, divisor);
    const bool can_negate = std::min(numerator.offset(), divisor.offset()) >= -kUnbounded;
    const bool flips = now > 0 && can_negate && negations(-numerator, -divisor) < now;
    flipped_.emplace(quotient, flips);
    return flips;
  }

  Id division(Operator op, const Index& quotient) {
    const auto [numerator, divisor] = arranger_.fraction(quotient);
    const bool flips = is_flipped(quotient);
    const Id left = sum(flips ? -numerator : numerator);
    return tree_.make(op, left, sum(flips ? -divisor : divisor));
  }

  Id extremum(const Index& atom) {
    Id first = sum(atom.operands()[0]);
    Id second = sum(atom.operands()[1]);
    // The later operand is held first, which suits a constant or a chain, and else reads oddly.
    const auto is_variable = [](const Index& x) { return is_affine(x) && !x.is_constant(); };
    if (std::ranges::all_of(atom.operands(), is_variable)) std::swap(first, second);
    return tree_.make(atom.kind() == Kind::Minimum ? Operator::Minimum : Operator::Maximum, first,
                      second);
  }

  Id selection(const Index& atom) {
    const auto& [first, second, test] = IndexNode::of(atom)->operands;
    const Id if_true = sum(first);
    const Id if_false = sum(second);
    if (is_plain()) {
      // A name must not be defined in a branch, which may be skipped.
      const Id raised = tree_.make(Operator::Maximum, sum(test), tree_.leaf(-1));
      const Id fails = tree_.make(Operator::Minimum, raised, tree_.leaf(0));
      const Id gap = tree_.make(Operator::Subtract, if_true, if_false);
      return tree_.make(Operator::Add, if_true, tree_.make(Operator::Multiply, fails, gap));
    }
    const Id holds = condition(test);
    const Id fails = condition(opposite(test));
    if (tree_.cost(fails) < tree_.cost(holds)) {
      return tree_.make(Operator::Select, if_false, fails, if_true);
    }
    return tree_.make(Operator::Select, if_true, holds, if_false);
  }

  Id atom(const Index& atom) {
    if (atom.kind() == Kind::Variable) return tree_.leaf(atom);
    if (const auto found = atoms_.find(atom); found != atoms_.end()) return found->second;
    Id id = Tree::kNone;
    if (is_one_of(atom, kQuotients)) {
      id = division(Operator::FloorDivide, atom);
    } else if (atom.kind() == Kind::Product) {
      const Id first = sum(atom.operands()[0]);
      id = tree_.make(Operator::Multiply, first, sum(atom.operands()[1]));
      if (shared_products_.contains(IndexNode::of(atom))) kept_whole_.insert(id);
    } else {
      id = atom.kind() == Kind::Select ? selection(atom) : extremum(atom);
    }
    atoms_.emplace(atom, id);
    return id;
  }

  /// Applies `change` to the first factor of a product, so that `4*i*n` needs no brackets.
  Id with_first_factor(Id id, const std::function<Id(Id)>& change) {
    const Tree::Node node = tree_[id];
    if (node.op != Operator::Multiply || kept_whole_.contains(id)) return change(id);
    return tree_.make(Operator::Multiply, with_first_factor(node.slots[0], change), node.slots[1]);
  }

  /// Without its coefficient.
  Id body(const Piece& piece) {
    const Id id = piece.form == Piece::Form::Atom ? atom(piece.subject)
                  : piece.form == Piece::Form::Remainder
                      ? division(Operator::Remainder, piece.subject)
                      : sum(piece.subject);
    return piece.scale == 1 ? id : tree_.make(Operator::Multiply, sum(piece.scale), id);
  }

  /// The first of `list` and the others of its size, as one product: `12*(i + j)`. Takes them out.
  Id take_summand(std::vector<Piece>& list, bool with_sign) {
    const Piece first = list.front();
    const int64_t size = magnitude(first.coefficient);
    Pieces alike;
    std::erase_if(list, [&](const Piece& piece) {
      if (!alike.list.empty() && (size == 1 || magnitude(piece.coefficient) != size)) return false;
      alike.list.push_back(piece);
      alike.list.back().coefficient /= first.coefficient;
      return true;
    });
    const Id id = alike.list.size() == 1 ? body(first) : add_up(alike);
    const int64_t factor = with_sign ? first.coefficient : size;
    if (factor == 1) return id;
    return with_first_factor(id, [&](Id inner) {
      return factor == -1 ? tree_.make(Operator::Negate, inner)
                          : tree_.make(Operator::Multiply, tree_.leaf(factor), inner);
    });
  }

  Id add_up(Pieces pieces) {
    auto& list = pieces.list;
    const auto positive = std::ranges::find_if(list, is_positive);
    if (positive != list.end()) std::rotate(list.begin(), positive, positive + 1);
    const bool constant_leads =
        positive == list.end() &&
        (pieces.constant > 0 || list.empty() || (pieces.constant < 0 && list[0].coefficient == -1));
    Id total =
        constant_leads ? tree_.leaf(std::exchange(pieces.constant, 0)) : take_summand(list, true);
    while (!list.empty()) {
      const Operator op = is_positive(list.front()) ? Operator::Add : Operator::Subtract;
      total = tree_.make(op, total, take_summand(list, false));
    }
    if (pieces.constant == 0) return total;
    const bool subtracts = pieces.constant < 0 && pieces.constant >= -kUnbounded;
    return tree_.make(subtracts ? Operator::Subtract : Operator::Add, total,
                      tree_.leaf(subtracts ? -pieces.constant : pieces.constant));
  }

  // Conditions.

  /// `index >= 0`, and if there is a `limit`, also `index <= limit`.
  Id comparison(const Index& index, std::optional<int64_t> limit) {
    Pieces pieces = arrange(index, true);
    const auto constant = static_cast<__int128>(std::exchange(pieces.constant, 0));
    const auto number = [&](__int128 value) { return tree_.leaf(saturate(value)); };
    if (std::ranges::any_of(pieces.list, is_positive) &&
        !std::ranges::all_of(pieces.list, is_positive) && limit.value_or(0) == 0 &&
        (constant == 0 || (constant == -1 && !limit))) {
      Pieces smaller = pieces;
      std::erase_if(smaller.list, is_positive);
      std::erase_if(pieces.list, std::not_fn(is_positive));
      const Id left = add_up(negated(smaller));
      const Operator inequality = constant == 0 ? Operator::LessEqual : Operator::Less;
      return tree_.make(limit ? Operator::Equal : inequality, left, add_up(pieces));
    }
    const Piece& front = pieces.list.front();
    const bool turned = !is_positive(front);
    const Id middle = add_up(turned ? negated(pieces) : pieces);
    if (limit == 0)
      return tree_.make(Operator::Equal, middle, number(turned ? constant : -constant));
    if (limit) {
      const __int128 lower = turned ? constant - *limit : -constant;
      const Id above = tree_.make(Operator::LessEqual, number(lower), middle);
      return tree_.make(Operator::And, above,
                        tree_.make(Operator::Less, middle, number(lower + *limit + 1)));
    }
    if (!turned) return tree_.make(Operator::GreaterEqual, middle, number(-constant));
    if (constant == kUnbounded) return tree_.make(Operator::LessEqual, middle, number(constant));
    const bool is_multiple = pieces.list.size() == 1 && constant == 0 &&
                             front.form == Piece::Form::Remainder && front.scale == 1 &&
                             front.subject.kind() == Kind::Quotient && !is_flipped(front.subject);
    return is_multiple ? tree_.make(Operator::Equal, middle, number(0))
                       : tree_.make(Operator::Less, middle, number(constant + 1));
  }

  /// Two bounds on one sum become `==`, `!=` or a chain of comparisons.
  Id junction(Junction kind, std::vector<Index> parts) {
    std::ranges::stable_sort(parts, [](const Index& left, const Index& right) {
      if (left.is_constant() || right.is_constant())
        return left.is_constant() > right.is_constant();
      return precedes(IndexNode::of(left.terms().back().atom),
                      IndexNode::of(right.terms().back().atom));
    });
    // A test that a divisor is not zero must come before the division.
    std::ranges::stable_partition(
        parts, [](const Index& x) { return !contains(x, kinds_of(Kind::SignedQuotient)); });
    const auto width = [&](const Index& one, const Index& other) -> std::optional<int64_t> {
      if (kind == Junction::All) return constant_sum(one, other);
      return constant_sum(opposite(one), opposite(other)) == 0 ? std::optional(0) : std::nullopt;
    };
    Id whole = Tree::kNone;
    for (auto next = parts.begin(); next != parts.end(); ++next) {
      const auto twin =
          std::find_if(next + 1, parts.end(), [&](const Index& x) { return width(*next, x); });
      Id part = Tree::kNone;
      if (twin == parts.end()) {
        part = condition(*next);
      } else if (kind == Junction::All) {
        part = comparison(*next, width(*next, *twin));
      } else {
        const Tree::Node equality = tree_[comparison(opposite(*next), 0)];
        part = tree_.make(Operator::NotEqual, equality.slots[0], equality.slots[1]);
      }
      if (twin != parts.end()) parts.erase(twin);
      const Operator op = kind == Junction::All ? Operator::And : Operator::Or;
      whole = whole == Tree::kNone ? part : tree_.make(op, whole, part);
    }
    return whole;
  }

  /// `index >= 0`, as a comparison or as the `and` or the `or` of its parts, whichever is shortest.
  Id condition(const Index& index) {
    if (index.is_constant())
      return tree_.make(index.offset() >= 0 ? Operator::True : Operator::False);
    if (is_plain() || !contains(index, kExtrema)) return comparison(index, std::nullopt);
    if (const auto found = conditions_.find(index); found != conditions_.end())
      return found->second;
    Id best = Tree::kNone;
    const auto consider = [&](Id id) {
      if (best == Tree::kNone || tree_.cost(id) < tree_.cost(best)) best = id;
    };
    const bool is_small = written_size(index) <= kLargestCompared;
    // A clamp that is compared with something reads better as it is, unless splitting saves.
    const bool is_bare = index.terms().size() == 1 && magnitude(index.terms()[0].coefficient) == 1;
    if (!is_bare) consider(comparison(index, std::nullopt));
    try {
      for (const Junction kind : {Junction::All, Junction::Any}) {
        const std::vector<Index> parts = joined_parts(kind, index);
        if (parts.size() == 1) continue;
        consider(junction(kind, parts));
        const auto halves = split(kind, index);
        if (is_small && parts.size() > 2 && halves) {
          consider(junction(kind, {halves->first, halves->second}));
        }
      }
    } catch (const std::overflow_error&) {
      best = Tree::kNone;
    }
    if (is_small || best == Tree::kNone) consider(comparison(index, std::nullopt));
    conditions_.emplace(index, best);
    return best;
  }

  Tree& tree_;
  Arranger arranger_;
  Memo sums_;
  Memo atoms_;
  Memo conditions_;
  absl::flat_hash_map<Index, bool, std::hash<Index>> flipped_;
  /// The products that several sums use, and their nodes.
  absl::flat_hash_set<const IndexNode*> shared_products_;
  absl::flat_hash_set<Id> kept_whole_;
};

}  // namespace

Tree::Id write_expression(Tree& tree, const Expression& expression, const Predicate& beside) {
  const std::span<const Index> own = indices_of(expression);
  if (beside.is_true() || std::ranges::any_of(beside.conditions(), is_huge)) {
    return Writer(tree, own).write(expression);
  }
  std::vector<Index> whole(own.begin(), own.end());
  whole.insert(whole.end(), beside.conditions().begin(), beside.conditions().end());
  Writer writer(tree, whole);
  writer.write(beside);
  return writer.write(expression);
}

Complexity written_cost(const Expression& expression) {
  Tree tree;
  return tree.cost(write_expression(tree, expression));
}

}  // namespace quorem::symbolic
