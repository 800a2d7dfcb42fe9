#include "quorem/symbolic/simplify.h"

#include <algorithm>
#include <limits>

#include "quorem/symbolic/movement.h"
#include "symbolic/rules/listeners.h"
#include "symbolic/rules/memo.h"
#include "symbolic/rules/rewriter.h"

namespace quorem::symbolic {
namespace {

bool mentions(const Predicate& facts, const Index& index) {
  return std::ranges::any_of(
      facts.conditions(), [&](const Index& fact) { return (support(fact) & support(index)) != 0; });
}

/// Whether a step's assumptions still follow from the other conditions of `current`. They do not if
/// its condition has merged with the one that it was simplified by.
bool is_supported(const Rewrite& step, const Predicate& current, const Predicate& facts) {
  if (step.facts == facts) return true;
  std::vector<Index> others(current.conditions().begin(), current.conditions().end());
  std::erase(others, step.within ? *step.within : std::get<Predicate>(step.before).conditions()[0]);
  const Predicate known = facts & Predicate(std::move(others));
  return (known & step.facts) == known;
}

/// Gives each step of a predicate's derivation its result. A step whose condition merged with
/// another on the way is dropped.
void complete(Derivation& derivation) {
  Expression current = derivation.start;
  std::vector<Rewrite> steps;
  for (Rewrite& step : derivation.steps) {
    if (!is_supported(step, std::get<Predicate>(current), derivation.facts)) continue;
    step.result = replay(step, current);
    if (step.result == current) continue;
    current = step.result;
    steps.push_back(std::move(step));
  }
  derivation.steps = std::move(steps);
}

void close(Derivation& derivation, const Expression& result) {
  const Expression reached =
      derivation.steps.empty() ? derivation.start : derivation.steps.back().result;
  close_gap(derivation.steps, reached, result, derivation.facts);
}

/// Runs `work(steps)`, and tells the listeners if it changed anything.
template <typename Value, typename Work>
Value traced(const Value& start, const Predicate& facts, Rewriter& rewriter, const Work& work) {
  if (!Listeners::present()) return rewriter.simplified(start, [&] { return work(nullptr); });
  Derivation derivation{start, facts, {}};
  Value result = work(&derivation.steps);
  if (result != start) {
    if constexpr (std::is_same_v<Value, Predicate>) complete(derivation);
    close(derivation, result);
    Listeners::tell(derivation);
  }
  return result;
}

Index normal_form(Index index, Rewriter& rewriter, Steps steps) {
  rewriter.normalize_together({&index, 1}, {&steps, steps == nullptr ? 0U : 1U});
  return index;
}

Index normalize_and_shorten(const Index& index, Rewriter& rewriter, Steps steps) {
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

}  // namespace

Interval bounds(const Index& index, const Predicate& facts) {
  if (index.is_constant()) return {index.offset(), index.offset()};
  Interval range = mentions(facts, index) ? BoundsContext(facts.conditions()).range(index)
                                          : BoundsContext().range(index);
  if (range.lower == -kUnbounded) range.lower = std::numeric_limits<int64_t>::min();
  return range;
}

Index simplify(const Index& index, const Predicate& facts) {
  const bool informed = mentions(facts, index);
  if (!informed && is_affine(index)) return index;
  const auto rewriter = informed ? Memo::rewriter(facts) : Memo::rewriter({});
  return traced(index, facts, *rewriter,
                [&](Steps steps) { return normalize_and_shorten(index, *rewriter, steps); });
}

Predicate simplify(const Predicate& predicate, const Predicate& facts) {
  if (predicate.is_true() || predicate.is_false()) return predicate;
  const auto rewriter = Memo::rewriter(facts);
  return traced(predicate, facts, *rewriter,
                [&](Steps steps) { return normalize(predicate, *rewriter, steps); });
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
  for (size_t k = 0; k < coordinates.size(); ++k) {
    Derivation& derivation = derivations[k];
    close(derivation, coordinates[k]);
    if (!derivation.steps.empty()) Listeners::tell(derivation);
  }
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
