// The normal form of a predicate: each condition by itself, then each given the others.

#include <algorithm>

#include "symbolic/bounds/divisors.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/memo.h"
#include "symbolic/rules/rewriter.h"

namespace quorem::symbolic {
namespace {

/// Past this, conditions are simplified only by themselves.
constexpr size_t kMaxRelatedConditions = 32;

Predicate without(const Predicate& predicate, const Index& condition) {
  std::vector<Index> others(predicate.conditions().begin(), predicate.conditions().end());
  std::erase(others, condition);
  return Predicate(std::move(others));
}

Predicate settle_each(const Predicate& predicate, const Predicate& others, Rewriter& rewriter,
                      Steps steps);

/// What `condition` becomes when no rule applies to it any more. `others` are the other conditions
/// of the whole predicate, which only the steps need.
Predicate settle(const Index& condition, const Predicate& others, Rewriter& rewriter, Steps steps) {
  const size_t start = steps == nullptr ? 0 : steps->size();
  const std::optional<Predicate> next = rewriter.rewrite_condition(condition, steps);
  if (!next) return Predicate({condition});
  for (size_t k = start; steps != nullptr && k < steps->size(); ++k) {
    Rewrite& step = (*steps)[k];
    step.others = others;
    step.result = others & std::get<Predicate>(step.result);
  }
  return next->is_false() ? *next : settle_each(*next, others, rewriter, steps);
}

Predicate settle_each(const Predicate& predicate, const Predicate& others, Rewriter& rewriter,
                      Steps steps) {
  const std::span<const Index> conditions = predicate.conditions();
  Predicate result;
  for (auto next = conditions.begin(); next != conditions.end() && !result.is_false(); ++next) {
    Predicate rest;
    if (steps != nullptr) rest = others & result & Predicate({next + 1, conditions.end()});
    result = result & settle(*next, rest, rewriter, steps);
  }
  return result;
}

/// Whether other conditions have turned a divisor such as `max(d, 1)` into one that only they keep
/// positive. They could then be dropped on the strength of that quotient.
bool loses_clamped_divisor(const Index& condition, const Predicate& settled, Rewriter& rewriter) {
  const auto is_clamped = [](const IndexNode* atom) {
    return (kinds_of(atom->kind) & kQuotients) != 0 && contains(atom->operands[1], kPiecewise);
  };
  return contains(condition, kPiecewise) &&
         std::ranges::any_of(atoms_of({&condition, 1}), is_clamped) &&
         brings_doubtful_divisor(condition, settled, rewriter.domain());
}

/// The termination measure: rewriting a condition given the others must lower it.
auto weigh(const Predicate& predicate) {
  const Complexity work = complexity(predicate.conditions());
  const auto count = static_cast<int64_t>(predicate.conditions().size());
  return std::pair(work.divisions, predicate.is_false() ? -1 : work.operators + 2 * count);
}

/// A simpler predicate, by rewriting one condition given the others.
std::optional<Predicate> use_others(const Predicate& predicate, Rewriter& rewriter, Steps steps) {
  const std::span<const Index> conditions = predicate.conditions();
  if (conditions.size() < 2 || conditions.size() > kMaxRelatedConditions) return std::nullopt;
  uint64_t related = 0;
  for (const Index& fact : rewriter.facts().conditions()) related |= support(fact);
  // From the deepest, so that of two conditions that imply each other the simpler stays.
  for (size_t k = conditions.size(); k-- > 0;) {
    const Index& condition = conditions[k];
    const bool is_related = std::ranges::any_of(conditions, [&](const Index& other) {
      return other != condition && (support(other) & (support(condition) | related)) != 0;
    });
    if (!is_related) continue;
    const size_t start = steps == nullptr ? 0 : steps->size();
    const Predicate others = without(predicate, condition);
    const Predicate settled =
        settle(condition, others, *Memo::rewriter(rewriter.facts() & others), steps);
    if (settled == Predicate({condition})) continue;
    Predicate result = others & settle_each(settled, others, rewriter, steps);
    if (weigh(result) < weigh(predicate) && !loses_clamped_divisor(condition, settled, rewriter)) {
      return result;
    }
    if (steps != nullptr) steps->resize(start);
  }
  return std::nullopt;
}

}  // namespace

Predicate normalize(const Predicate& predicate, Rewriter& rewriter, Steps steps) {
  if (predicate.is_true() || predicate.is_false()) return predicate;
  Predicate result = settle_each(predicate, {}, rewriter, steps);
  while (auto simpler = use_others(result, rewriter, steps)) result = std::move(*simpler);
  return result;
}

}  // namespace quorem::symbolic
