// Moves for conditions.

#include <algorithm>
#include <numeric>
#include <utility>

#include "symbolic/expression/logic.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/search/moves.h"

namespace quorem::symbolic {
namespace {

/// The longest period over which a congruence is tabulated.
constexpr int64_t kLongestPeriod = 360;
/// Past this, the conditions of a predicate are not tried in pairs.
constexpr size_t kMostPaired = 8;

/// `value % period` in a run of `length` residues from `start`, which may wrap round.
Index residue_test(const Index& value, int64_t period, int64_t start, int64_t length) {
  if (start + length > period) {
    return opposite(residue_test(value, period, start + length - period, period - length));
  }
  const Index residue = remainder(value, period);
  const Index above = start == 0 ? 0 : residue - start;
  const Index below = start + length == period ? 0 : start + length - 1 - residue;
  return join(Junction::All, above, below);
}

/// Guesses that a periodic condition is one test of a remainder, from a table of one period.
std::optional<Index> as_congruence(const Index& condition) {
  int64_t period = 1;
  Index value;
  for (const IndexNode* atom : atoms_of({&condition, 1})) {
    if (atom->kind != Kind::Quotient) continue;
    const int64_t divisor = constant_divisor(atom);
    if (divisor == 0 || divisor > kLongestPeriod) return std::nullopt;
    period = std::lcm(period, divisor);
    if (period > kLongestPeriod) return std::nullopt;
    if (value == 0) value = atom->operands[0] - atom->operands[0].offset();
  }
  const std::vector<Index> used = variables(condition);
  if (period == 1 || contains(condition, kinds_of(Kind::Product))) return std::nullopt;
  if (used.size() == 1) value = used[0];
  const auto unit = std::ranges::find_if(value.terms(), [](const Term& term) {
    return term.atom.kind() == Kind::Variable && magnitude(term.coefficient) == 1;
  });
  if (unit == value.terms().end()) return std::nullopt;
  Substitution point = {{unit->atom, 0}};
  for (const Index& variable : used) point.emplace_back(variable, 0);
  const auto at = [&](int64_t place) {
    point[0].second = place * unit->coefficient;
    return evaluate(condition, point);
  };
  if (at(0) != at(period)) return std::nullopt;
  std::vector<bool> holds(period);
  for (int64_t place = 0; place < period; ++place) holds[place] = at(place) >= 0;
  const auto repeats_after = [&](int64_t shorter) {
    return period % shorter == 0 && std::equal(holds.begin() + shorter, holds.end(), holds.begin());
  };
  int64_t least = 1;
  while (!repeats_after(least)) ++least;
  if (least == 1) return holds[0] ? 0 : -1;
  holds.resize(least);
  int64_t start = 0;
  while (!holds[start] || holds[(start + least - 1) % least]) ++start;
  return residue_test(value, least, start, std::ranges::count(holds, true));
}

/// Guesses for a condition that joins no others.
void guess_comparisons(const Index& condition, Moves& moves, std::vector<Index>& found) {
  if (condition.is_constant()) return;
  found.push_back(folded(normalize(Predicate({condition}), moves.rewriter(), nullptr)));
  // Where no term can be negative, only whether each is zero may count.
  Index signs;
  for (const auto& [coefficient, atom] : condition.terms())
    signs = signs + (coefficient > 0 ? atom : -atom);
  if (signs != condition - condition.offset()) found.insert(found.end(), {signs, signs - 1});
}

/// `(a if c else b) >= 0` is `(c and a >= 0) or (not c and b >= 0)`.
void guess_branches(const Index& condition, Moves& moves, std::vector<Index>& found) {
  for (const IndexNode* atom : atoms_of({&condition, 1})) {
    if (atom->kind != Kind::Select) continue;
    const auto branch = [&](size_t side) {
      const Index taken = replaced(condition, atom->share(), atom->operands[side]);
      return folded(normalize(unfolded(taken), moves.rewriter(), nullptr));
    };
    const Index& test = atom->operands[2];
    const Index first = branch(0);
    const Index second = branch(1);
    found.push_back(join(Junction::Any, join(Junction::All, test, first),
                         join(Junction::All, opposite(test), second)));
    // Shorter, where one branch always passes.
    found.push_back(join(Junction::All, join(Junction::Any, opposite(test), first),
                         join(Junction::Any, test, second)));
  }
}

void guess_conditions(const Index& condition, Moves& moves, std::vector<Index>& found);

/// Guesses that change the parts of a junction: one is dropped or rewritten, or those over the same
/// variables become a congruence.
void guess_parts(Junction junction, const std::vector<Index>& parts, Moves& moves,
                 std::vector<Index>& found) {
  for (size_t k = 0; k < parts.size(); ++k) {
    std::vector<Index> others = parts;
    others.erase(others.begin() + static_cast<ptrdiff_t>(k));
    const Index rest = join(junction, others);
    found.push_back(rest);
    std::vector<Index> own;
    guess_conditions(parts[k], moves, own);
    for (const Index& other : own) found.push_back(join(junction, rest, other));

    const auto is_alike = [&](const Index& part) {
      return support(part) == support(parts[k]) && contains(part, kinds_of(Kind::Quotient));
    };
    others = parts;
    const auto unlike = std::ranges::stable_partition(others, is_alike);
    const std::span<const Index> alike(others.begin(), unlike.begin());
    if (alike.size() < 2 || alike[0] != parts[k]) continue;
    if (const auto merged = as_congruence(join(junction, alike))) {
      found.push_back(join(junction, join(junction, unlike), *merged));
    }
  }
}

void guess_conditions(const Index& condition, Moves& moves, std::vector<Index>& found) {
  for (const Junction junction : {Junction::All, Junction::Any}) {
    const std::vector<Index> parts = joined_parts(junction, condition);
    if (parts.size() == 1) continue;
    // A disjunction has the normal form of its negation.
    const bool negates = junction == Junction::Any;
    const Index normal = folded(normalize(Predicate({negates ? opposite(condition) : condition}),
                                          moves.rewriter(), nullptr));
    found.push_back(negates ? opposite(normal) : normal);
    guess_parts(junction, parts, moves, found);
    return;
  }
  guess_comparisons(condition, moves, found);
  if (const auto congruence = as_congruence(condition)) found.push_back(*congruence);
}

/// `r + x >= 0 and r + y >= 0` is `r + min(x, y) >= 0`.
void join_conditions(Moves& moves, const Index& first, const Index& second) {
  std::vector<Index> others(indices_of(moves.form()).begin(), indices_of(moves.form()).end());
  std::erase_if(others, [&](const Index& x) { return x == first || x == second; });
  const Index r =
      common_terms(first, second) + (first.offset() == second.offset() ? first.offset() : 0);
  moves.propose([&](Moves::Sequence& sequence) {
    const Index both = minimum(first, second);
    Rewrite step{.facts = moves.rewriter().facts(), .others = Predicate(others)};
    Attempt attempt(find_rule("below-minimum"), both, moves.rewriter().domain(), &step);
    if (attempt.backwards()({.m = 1, .r = r, .x = first - r, .y = second - r})) {
      sequence.adopt(std::move(step));
    }
  });
}

}  // namespace

std::vector<Index> equivalent_conditions(const Index& condition, Moves& moves) {
  std::vector<Index> found = {0, -1};
  guess_conditions(condition, moves, found);
  guess_branches(condition, moves, found);
  return found;
}

void move_conditions(Moves& moves) {
  const std::span<const Index> conditions = indices_of(moves.form());
  if (conditions.empty() || conditions[0].is_constant()) return;
  for (size_t k = 0; k < conditions.size() && conditions.size() <= kMostPaired; ++k) {
    for (const Index& earlier : conditions.first(k)) join_conditions(moves, earlier, conditions[k]);
  }
  for (const Index& other : equivalent_conditions(folded(moves.form()), moves)) {
    moves.guess_condition(other);
  }
}

}  // namespace quorem::symbolic
