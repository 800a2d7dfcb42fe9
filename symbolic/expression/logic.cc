#include "symbolic/expression/logic.h"

#include <algorithm>

#include "symbolic/expression/linear.h"

namespace quorem::symbolic {
namespace {

/// A larger condition may share its parts so much that listing them would not end.
constexpr int64_t kLargestListed = 5000;

void collect_parts(Junction junction, const Index& condition, std::vector<Index>& parts) {
  const auto is_extremum = [](const Term& term) { return is_one_of(term.atom, kExtrema); };
  if (std::ranges::count_if(condition.terms(), is_extremum) == 1) {
    if (const auto halves = split(junction, condition)) {
      collect_parts(junction, halves->first, parts);
      collect_parts(junction, halves->second, parts);
      return;
    }
  }
  parts.push_back(condition);
}

void collect_conjuncts(const Index& condition, std::vector<Index>& conjuncts) {
  if (condition.kind() != Kind::Minimum || written_size(condition) > kLargestListed) {
    conjuncts.push_back(condition);
    return;
  }
  for (const Index& operand : condition.operands()) collect_conjuncts(operand, conjuncts);
}

}  // namespace

Index join(Junction junction, const Index& left, const Index& right) {
  if (left.is_constant()) {
    const bool holds = left.offset() >= 0;
    if (holds == (junction == Junction::Any)) return holds ? 0 : -1;
    return right.is_constant() ? (right.offset() >= 0 ? 0 : -1) : right;
  }
  if (right.is_constant()) return join(junction, right, left);
  return junction == Junction::All ? minimum(left, right) : maximum(left, right);
}

Index join(Junction junction, std::span<const Index> conditions) {
  // A long chain would nest too deep.
  constexpr size_t kLongestChain = 32;
  if (conditions.size() > kLongestChain) {
    const size_t half = conditions.size() / 2;
    return join(junction, join(junction, conditions.first(half)),
                join(junction, conditions.subspan(half)));
  }
  Index joined = junction == Junction::All ? 0 : -1;
  for (const Index& condition : conditions) joined = join(junction, joined, condition);
  return joined;
}

std::optional<std::pair<Index, Index>> split(Junction junction, const Index& condition) {
  for (const auto& [coefficient, atom] : condition.terms()) {
    const bool wants_minimum = (junction == Junction::All) == (coefficient > 0);
    if (atom.kind() != (wants_minimum ? Kind::Minimum : Kind::Maximum)) continue;
    const Index rest = condition - coefficient * atom;
    return std::pair(rest + coefficient * atom.operands()[0],
                     rest + coefficient * atom.operands()[1]);
  }
  return std::nullopt;
}

std::vector<Index> joined_parts(Junction junction, const Index& condition) {
  if (written_size(condition) > kLargestListed) return {condition};
  std::vector<Index> parts;
  collect_parts(junction, condition, parts);
  return parts;
}

Index folded(const Predicate& predicate) { return join(Junction::All, predicate.conditions()); }

Index folded(const Expression& expression) {
  const auto* index = std::get_if<Index>(&expression);
  return index != nullptr ? *index : folded(std::get<Predicate>(expression));
}

Predicate unfolded(const Index& condition) {
  std::vector<Index> conjuncts;
  collect_conjuncts(condition, conjuncts);
  return Predicate(std::move(conjuncts));
}

Index common_terms(const Index& left, const Index& right) {
  Linear common;
  for (const auto& [coefficient, atom] : left.terms()) {
    if (coefficient_of(right, IndexNode::of(atom)) == coefficient) {
      common.add(IndexNode::of(atom), coefficient);
    }
  }
  return common.build();
}

}  // namespace quorem::symbolic
