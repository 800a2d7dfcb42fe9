// The normal form of a predicate: each condition by itself, then each given the others.

#include <algorithm>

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

/// What `condition` becomes when no rule applies to it any more.
Predicate settle(const Index& condition, Rewriter& rewriter, Steps steps) {
  const std::optional<Predicate> next = rewriter.rewrite_condition(condition, steps);
  if (!next) return Predicate({condition});
  if (next->is_false()) return *next;
  Predicate result;
  for (const Index& part : next->conditions()) result = result & settle(part, rewriter, steps);
  return result;
}

Predicate settle_each(const Predicate& predicate, Rewriter& rewriter, Steps steps) {
  Predicate result;
  for (const Index& condition : predicate.conditions()) {
    result = result & settle(condition, rewriter, steps);
    if (result.is_false()) break;
  }
  return result;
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
    const Predicate settled = settle(condition, *Memo::rewriter(rewriter.facts() & others), steps);
    if (settled == Predicate({condition})) continue;
    Predicate result = others & settle_each(settled, rewriter, steps);
    if (weigh(result) < weigh(predicate)) return result;
    if (steps != nullptr) steps->resize(start);
  }
  return std::nullopt;
}

}  // namespace

Predicate normalize(const Predicate& predicate, Rewriter& rewriter, Steps steps) {
  if (predicate.is_true() || predicate.is_false()) return predicate;
  Predicate result = settle_each(predicate, rewriter, steps);
  while (auto simpler = use_others(result, rewriter, steps)) result = std::move(*simpler);
  return result;
}

}  // namespace quorem::symbolic
