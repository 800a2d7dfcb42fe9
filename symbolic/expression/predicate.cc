#include "quorem/symbolic/predicate.h"

#include <algorithm>

#include "symbolic/expression/logic.h"

namespace quorem::symbolic {

Predicate::Predicate(std::vector<Index> nonnegative) : conditions_(std::move(nonnegative)) {
  std::erase_if(conditions_, [](const Index& x) { return x.is_constant() && x.offset() >= 0; });
  if (std::ranges::any_of(conditions_, &Index::is_constant)) {
    conditions_ = {-1};
    return;
  }
  std::ranges::sort(conditions_,
                    [](const Index& a, const Index& b) { return Index::compare(a, b) < 0; });
  // Of conditions that differ only in their constant, the first implies the rest.
  const auto weaker = std::ranges::unique(conditions_, {}, &IndexNode::of);
  conditions_.erase(weaker.begin(), weaker.end());
}

size_t Predicate::hash() const {
  size_t seed = 0;
  for (const Index& condition : conditions_) seed = seed * 1000003 + condition.hash();
  return seed;
}

Predicate less(const Index& left, const Index& right) { return Predicate({right - left - 1}); }

Predicate less_equal(const Index& left, const Index& right) { return Predicate({right - left}); }

Predicate equal(const Index& left, const Index& right) {
  return Predicate({right - left, left - right});
}

Predicate not_equal(const Index& left, const Index& right) { return !equal(left, right); }

Predicate operator&(const Predicate& left, const Predicate& right) {
  if (left.is_true()) return right;
  if (right.is_true()) return left;
  std::vector<Index> conditions;
  conditions.reserve(left.conditions().size() + right.conditions().size());
  conditions.assign(left.conditions().begin(), left.conditions().end());
  conditions.insert(conditions.end(), right.conditions().begin(), right.conditions().end());
  return Predicate(std::move(conditions));
}

Predicate operator|(const Predicate& left, const Predicate& right) {
  if (left.is_false() || left == right) return right;
  if (right.is_false()) return left;
  return Predicate({join(Junction::Any, folded(left), folded(right))});
}

Predicate operator!(const Predicate& operand) {
  // De Morgan's laws.
  const std::span<const Index> conditions = operand.conditions();
  const bool is_disjunction = conditions.size() == 1 && conditions[0].kind() == Kind::Maximum;
  std::vector<Index> parts = is_disjunction
                                 ? joined_parts(Junction::Any, conditions[0])
                                 : std::vector<Index>(conditions.begin(), conditions.end());
  for (Index& part : parts) part = opposite(part);
  if (is_disjunction) return Predicate(std::move(parts));
  return Predicate({join(Junction::Any, parts)});
}

Index select(const Predicate& condition, const Index& if_true, const Index& if_false) {
  return combine(Kind::Select, if_true, if_false, folded(condition));
}

bool depends_on(const Predicate& predicate, const Index& variable) {
  return std::ranges::any_of(predicate.conditions(), [&](const Index& condition) {
    return depends_on(condition, variable);
  });
}

bool evaluate(const Predicate& predicate, const Substitution& values) {
  return std::ranges::all_of(predicate.conditions(), [&](const Index& condition) {
    return evaluate(condition, values) >= 0;
  });
}

}  // namespace quorem::symbolic
