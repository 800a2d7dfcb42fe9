#include "quorem/symbolic/simplify.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <optional>

#include "quorem/symbolic/movement.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/listeners.h"
#include "symbolic/rules/memo.h"
#include "symbolic/rules/rewriter.h"
#include "symbolic/rules/rule.h"

namespace quorem::symbolic {
namespace {

bool mentions(const Predicate& facts, const Index& index) {
  return std::ranges::any_of(
      facts.conditions(), [&](const Index& fact) { return (support(fact) & support(index)) != 0; });
}

bool has_signed_quotient(std::span<const Index> indices) {
  return std::ranges::any_of(
      indices, [](const Index& index) { return contains(index, kinds_of(Kind::SignedQuotient)); });
}

Index normal_form(Index index, Rewriter& rewriter, Steps steps) {
  rewriter.normalize_together({&index, 1}, {&steps, steps == nullptr ? 0U : 1U});
  return index;
}

Index simplest(const Index& index, Rewriter& rewriter, Steps steps) {
  Index normal = normal_form(index, rewriter, steps);
  // Simplification must be idempotent, so this repeats while shortening enables more rules.
  constexpr int kMaxRounds = 4;
  for (int round = 0; round < kMaxRounds; ++round) {
    Index shorter = shorten(normal, rewriter.facts(), steps);
    if (shorter == normal || rewriter.normalize(shorter, nullptr) == normal) return shorter;
    normal = normal_form(shorter, rewriter, steps);
  }
  return normal;
}

std::span<const Index> conditions_or_self(const Index& index) { return {&index, 1}; }
std::span<const Index> conditions_or_self(const Predicate& predicate) {
  return predicate.conditions();
}

Predicate simplest(const Predicate& predicate, Rewriter& rewriter, Steps steps) {
  return normalize(predicate, rewriter, steps);
}

/// Simplifies, and tells the listeners if that changed anything.
template <typename Value>
Value traced(const Value& start, const Predicate& given) {
  std::optional<Predicate> settled;
  if (has_signed_quotient(given.conditions())) settled = settle_signs(given);
  const Predicate& facts = settled ? *settled : given;
  const std::shared_ptr<Rewriter> rewriter = Memo::rewriter(facts);
  const auto work = [&](Steps steps) {
    std::optional<Expression> settled_start;
    if (has_signed_quotient(conditions_or_self(start)))
      settled_start = settle_signs(start, facts, steps);
    return simplest(settled_start ? std::get<Value>(*settled_start) : start, *rewriter, steps);
  };
  if (!Listeners::present()) return rewriter->simplified(start, [&] { return work(nullptr); });
  Derivation derivation{start, facts, {}};
  work(&derivation.steps);
  // What is used is what the steps reach, so that proving them proves it.
  Value result = derivation.steps.empty() ? start : std::get<Value>(derivation.steps.back().result);
  Listeners::tell(std::move(derivation));
  return result;
}

}  // namespace

Expression settle_signs(const Expression& expression, const Predicate& facts, Steps steps) {
  if (!has_signed_quotient(indices_of(expression))) return expression;
  BoundsContext domain(facts.conditions());
  Expression current = expression;
  const auto settle = [&](const IndexNode* node) {
    if (node->kind != Kind::SignedQuotient) return false;
    const Index atom = node->share();
    Rewrite step{.facts = facts};
    Attempt attempt(find_rule("divisor-sign"), atom, domain, &step);
    const auto [x, c] = node->pair();
    try {
      attempt.by_cases();
      if (!attempt({.c = c, .m = 1, .x = x}) && !attempt({.c = c, .m = -1, .x = x})) return false;
      current = step.result = replay(step, current);
    } catch (const std::overflow_error&) {
      return false;  // The quotient stays as it is.
    }
    if (steps != nullptr) steps->push_back(std::move(step));
    return true;
  };
  for (Expression held = current; std::ranges::any_of(atoms_of(indices_of(held)), settle);) {
    held = current;
  }
  return current;
}

Predicate settle_signs(const Predicate& facts) {
  if (!has_signed_quotient(facts.conditions())) return facts;
  return std::get<Predicate>(settle_signs(facts, facts, nullptr));
}

Expression simplest_normal_form(const Expression& expression, Rewriter& rewriter, Steps steps) {
  return std::visit(
      [&](const auto& value) -> Expression { return simplest(value, rewriter, steps); },
      expression);
}

Interval bounds(const Index& index, const Predicate& facts) {
  if (index.is_constant()) return {index.offset(), index.offset()};
  const auto range_of = [](const Index& subject, const Predicate& known) {
    return mentions(known, subject) ? BoundsContext(known.conditions()).range(subject)
                                    : BoundsContext().range(subject);
  };
  Interval range;
  if (has_signed_quotient({&index, 1}) || has_signed_quotient(facts.conditions())) {
    const Predicate known = settle_signs(facts);
    range = range_of(std::get<Index>(settle_signs(index, known, nullptr)), known);
  } else {
    range = range_of(index, facts);
  }
  if (range.lower == -kUnbounded) range.lower = std::numeric_limits<int64_t>::min();
  return range;
}

Index simplify(const Index& index, const Predicate& facts) {
  if (mentions(facts, index)) return traced(index, facts);
  return is_affine(index) ? index : traced(index, {});
}

Predicate simplify(const Predicate& predicate, const Predicate& facts) {
  return predicate.is_true() || predicate.is_false() ? predicate : traced(predicate, facts);
}

void normalize_coordinates(std::span<Index> coordinates, Rewriter& rewriter) {
  if (!Listeners::present()) {
    rewriter.normalize_together(coordinates, {});
    return;
  }
  std::vector<Derivation> derivations;
  derivations.reserve(coordinates.size());
  std::vector<Steps> steps;
  for (const Index& coordinate : coordinates) {
    steps.push_back(&derivations.emplace_back(Derivation{coordinate, rewriter.facts(), {}}).steps);
  }
  rewriter.normalize_together(coordinates, steps);
  for (Derivation& derivation : derivations) Listeners::tell(std::move(derivation));
}

Position simplify(const Position& position) {
  Position result{position.coordinates, simplify(position.valid)};
  if (result.valid.is_false()) {
    std::ranges::fill(result.coordinates, 0);
    return result;
  }
  normalize_coordinates(result.coordinates, *Memo::rewriter(result.valid));
  return result;
}

}  // namespace quorem::symbolic
