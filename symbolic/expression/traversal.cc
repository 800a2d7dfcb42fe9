#include "symbolic/expression/traversal.h"

#include <algorithm>
#include <stdexcept>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "quorem/symbolic/predicate.h"
#include "symbolic/expression/ordered_set.h"

namespace quorem::symbolic {
namespace {

class AtomCollector {
 public:
  explicit AtomCollector(bool with_bounds) : with_bounds_(with_bounds) {}

  void visit(const Index& index) {
    for (const Term& term : index.terms()) {
      const IndexNode* atom = IndexNode::of(term.atom);
      if (atoms_.contains(atom)) continue;
      if (with_bounds_ || atom->kind != Kind::Variable) {
        for (const Index& operand : atom->operands) visit(operand);
      }
      atoms_.add(atom);
    }
  }
  std::vector<const IndexNode*> take() { return std::move(atoms_).take(); }

 private:
  bool with_bounds_;
  OrderedSet<const IndexNode*> atoms_;
};

/// Any atom may be replaced, not only a variable.
class Substituter {
 public:
  explicit Substituter(const Substitution& substitution) : substitution_(substitution) {
    for (const auto& entry : substitution) support_ |= support(entry.first);
  }

  Index apply(const Index& index) {
    if ((support(index) & support_) == 0) return index;
    return map_terms(index, [this](const Index& atom) { return replace(atom); });
  }

 private:
  Index replace(const Index& atom) {
    const IndexNode* node = IndexNode::of(atom);
    if ((node->support & support_) == 0) return atom;
    for (const auto& [old, replacement] : substitution_) {
      if (old == atom) return replacement;
    }
    if (node->kind == Kind::Variable) return atom;
    if (const auto found = done_.find(node); found != done_.end()) return found->second;
    Index result = map_operands(atom, [this](const Index& operand) { return apply(operand); });
    done_.emplace(node, result);
    return result;
  }

  const Substitution& substitution_;
  uint64_t support_ = 0;
  absl::flat_hash_map<const IndexNode*, Index> done_;
};

class SumReplacer {
 public:
  SumReplacer(const Index& before, const Index& after) : before_(before), after_(after) {}

  Index apply(const Index& index) {
    if ((support(index) & support(before_)) != support(before_)) return index;
    const int64_t multiple = multiple_in(index);
    const Index rest = map_terms(multiple == 0 ? index : index - multiple * before_,
                                 [this](const Index& atom) { return replace(atom); });
    return multiple == 0 ? rest : rest + multiple * after_;
  }

 private:
  int64_t multiple_in(const Index& index) const {
    const Term& last = before_.terms().back();
    const int64_t multiple = coefficient_of(index, IndexNode::of(last.atom)) / last.coefficient;
    const auto agrees = [&](const Term& term) {
      return coefficient_of(index, IndexNode::of(term.atom)) ==
             static_cast<__int128>(multiple) * term.coefficient;
    };
    return multiple != 0 && std::ranges::all_of(before_.terms(), agrees) ? multiple : 0;
  }

  Index replace(const Index& atom) {
    if (atom.kind() == Kind::Variable) return atom;
    if (const auto found = done_.find(atom); found != done_.end()) return found->second;
    Index result = map_operands(atom, [this](const Index& operand) { return apply(operand); });
    done_.emplace(atom, result);
    return result;
  }

  const Index& before_;
  const Index& after_;
  absl::flat_hash_map<Index, Index, std::hash<Index>> done_;
};

int64_t sum_operators(const Index& index) {
  if (index.is_constant()) return 0;
  int64_t count = index.offset() != 0 ? 0 : -1;
  bool has_positive = index.offset() > 0;
  for (const Term& term : index.terms()) {
    count += magnitude(term.coefficient) == 1 ? 1 : 2;
    has_positive = has_positive || term.coefficient != -1;
  }
  return has_positive ? count : count + 1;
}

}  // namespace

std::vector<const IndexNode*> atoms_of(std::span<const Index> indices, bool with_bounds) {
  AtomCollector collector(with_bounds);
  for (const Index& index : indices) collector.visit(index);
  return collector.take();
}

Index substitute(const Index& index, const Substitution& substitution) {
  return Substituter(substitution).apply(index);
}

std::span<const Index> indices_of(const Expression& expression) {
  const auto* index = std::get_if<Index>(&expression);
  return index != nullptr ? std::span(index, 1) : std::get<Predicate>(expression).conditions();
}

Index replaced(const Index& index, const Index& before, const Index& after) {
  if (before.kind() == Kind::Sum) return SumReplacer(before, after).apply(index);
  return substitute(index, {{before, after}});
}

std::optional<Index> lowered(const Index& atom) {
  const auto& [first, second, condition] = IndexNode::of(atom)->operands;
  if (atom.kind() == Kind::Select) {
    return second + (first - second) * (minimum(maximum(condition, -1), 0) + 1);
  }
  if (atom.kind() != Kind::SignedQuotient) return std::nullopt;
  return floor_divide(first * minimum(maximum(second, -1), 1),
                      maximum(maximum(second, -second), 1));
}

Predicate substitute(const Predicate& predicate, const Substitution& substitution) {
  if (predicate.is_true()) return predicate;
  Substituter substituter(substitution);
  std::vector<Index> conditions;
  conditions.reserve(predicate.conditions().size());
  for (const Index& condition : predicate.conditions()) {
    conditions.push_back(substituter.apply(condition));
  }
  return Predicate(std::move(conditions));
}

std::vector<Index> variables(const Index& index) {
  std::vector<Index> found;
  if (is_affine(index)) {
    found.reserve(index.terms().size());
    for (const Term& term : index.terms()) found.push_back(term.atom);
    return found;
  }
  const std::vector<const IndexNode*> atoms = atoms_of({&index, 1});
  found.reserve(atoms.size());
  for (const IndexNode* atom : atoms) {
    if (atom->kind == Kind::Variable) found.push_back(atom->share());
  }
  return found;
}

bool depends_on(const Index& index, const Index& variable) {
  if ((support(index) & support(variable)) != support(variable)) return false;
  if (coefficient_of(index, IndexNode::of(variable)) != 0) return true;
  if (is_affine(index)) return false;
  const std::vector<const IndexNode*> atoms = atoms_of({&index, 1});
  return std::ranges::find(atoms, IndexNode::of(variable)) != atoms.end();
}

int64_t evaluate(const Index& index, const Substitution& values) {
  const Index value = substitute(index, values);
  if (!value.is_constant()) {
    throw std::invalid_argument("no value was given for " + variables(value).front().name());
  }
  return value.offset();
}

int64_t written_size(const Index& index) {
  return index.is_constant() ? 0 : IndexNode::of(index)->size;
}

Complexity complexity(std::span<const Index> indices) {
  Complexity total;
  absl::flat_hash_set<Index, std::hash<Index>> sums;
  const auto count_sum = [&](const Index& index) {
    if (index.kind() == Kind::Sum && sums.insert(index).second) {
      total.operators += sum_operators(index);
    }
  };
  for (const Index& index : indices) count_sum(index);
  for (const IndexNode* atom : atoms_of(indices)) {
    if (atom->kind == Kind::Variable) continue;
    total.divisions += (kinds_of(atom->kind) & kQuotients) != 0 ? 1 : 0;
    total.operators += 1;
    for (const Index& operand : atom->operands) count_sum(operand);
  }
  return total;
}

Complexity complexity(const Index& index) { return complexity({&index, 1}); }

}  // namespace quorem::symbolic
