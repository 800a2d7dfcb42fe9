#include "core/ops/equations/indices.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "quorem/symbolic/prove.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/bounds/divisors.h"
#include "symbolic/bounds/enumeration.h"

namespace quorem::equations {
namespace {

using symbolic::Substitution;

/// Enumerating this many points takes some tens of milliseconds.
constexpr int64_t kMostPoints = int64_t{1} << 21;

/// A query restated in variables with constant bounds and distinct names. Bounds that depend on a
/// Dim have become facts.
struct Question {
  Question(const Index& asked, const Predicate& given, std::span<const Index> coordinates) {
    std::vector<Index> all(given.conditions().begin(), given.conditions().end());
    for (const Index& coordinate : coordinates) add(coordinate, all);
    for (const Index& variable : symbolic::variables(asked)) add(variable, all);
    for (const Index& condition : given.conditions()) {
      for (const Index& variable : symbolic::variables(condition)) add(variable, all);
    }
    index = substitute(asked, renaming);
    facts = substitute(Predicate(std::move(all)), renaming);
  }

  void add(const Index& variable, std::vector<Index>& conditions) {
    if (std::ranges::count(renaming, variable, &Substitution::value_type::first) > 0) return;
    const auto [lower, upper] = symbolic::bounds(variable);
    renaming.emplace_back(variable, Index::variable(message("v", renaming.size()), lower, upper));
    if (variable.upper().is_constant()) return;
    conditions.push_back(variable.upper() - variable);
    for (const Index& dim : symbolic::variables(variable.upper())) add(dim, conditions);
  }

  /// `point` in the original variables. A variable that it leaves out may have any value.
  Substitution restore(const Substitution& point) const {
    Substitution values;
    for (const auto& [variable, renamed] : renaming) {
      const Index value = substitute(renamed, point);
      values.emplace_back(variable, value.is_constant() ? value : value.lower());
    }
    return values;
  }

  Substitution renaming;
  Index index;
  Predicate facts;
};

}  // namespace

Index make_coordinate(const std::string& name, const Size& extent) {
  return Index::variable(name, 0, extent - 1);
}

std::string role_of(const std::string& coordinate) {
  return coordinate.starts_with('_') ? "" : coordinate.substr(0, coordinate.find('\''));
}

std::optional<Affine> Affine::of(const Index& index, std::span<const Index> coordinates) {
  Substitution origin;
  for (const Index& coordinate : coordinates) {
    if (depends_on(index, coordinate)) origin.emplace_back(coordinate, 0);
  }
  Affine affine{.offset = substitute(index, origin)};
  Index rest = index - affine.offset;
  for (auto& [coordinate, value] : origin) {
    value = 1;
    const Size step = substitute(index, origin) - affine.offset;
    value = 0;
    rest = rest - step * coordinate;
    const bool is_reversed = !graph::provably_at_most(0, step);
    if (step == 0 || (is_reversed && !graph::provably_at_most(step, 0))) return std::nullopt;
    affine.digits.push_back({coordinate, is_reversed ? -step : step, is_reversed});
  }
  return rest == 0 ? std::optional(std::move(affine)) : std::nullopt;
}

Size Affine::lowest() const {
  Size value = offset;
  for (const Digit& digit : digits) {
    if (digit.is_reversed) value = value - digit.stride * digit.coordinate.upper();
  }
  return value;
}

Size Affine::highest() const {
  Size value = lowest();
  for (const Digit& digit : digits) value = value + digit.stride * digit.coordinate.upper();
  return value;
}

bool Affine::order_as_packing() {
  std::vector<Digit> ordered = digits;
  std::erase_if(ordered, [](const Digit& digit) { return extent_of(digit.coordinate) == 1; });
  Size stride = 1;
  for (auto end = ordered.end(); end != ordered.begin(); --end) {
    const auto fastest = std::ranges::find(ordered.begin(), end, stride, &Digit::stride);
    if (fastest == end) return false;
    stride = stride * extent_of(fastest->coordinate);
    std::iter_swap(fastest, end - 1);
  }
  digits = std::move(ordered);
  return true;
}

std::optional<roles::Axis> claim_of(const Index& index, std::span<const Index> coordinates,
                                    const Size& size) {
  if (std::ranges::count(coordinates, index) > 0) {
    return roles::Axis{{{.name = role_of(index.name()), .size = size}}};
  }
  std::optional<Affine> affine = Affine::of(index, coordinates);
  if (!affine || affine->offset != 0 || affine->lowest() != 0 || affine->highest() + 1 != size ||
      !affine->order_as_packing() || affine->digits.empty()) {
    return std::nullopt;
  }
  roles::Factors factors;
  for (const Affine::Digit& digit : affine->digits) {
    factors.push_back(
        {.name = role_of(digit.coordinate.name()), .size = extent_of(digit.coordinate)});
  }
  return roles::Axis{roles::rejoin(factors)};
}

bool misses_role(const Index& index, std::span<const Index> coordinates, const roles::Axis& axis) {
  const roles::Factor& only = axis.factors.front();
  if (axis.factors.size() > 1 || !only.is_known() || only.size == 1) return false;
  bool has_coordinate = false;
  for (const Index& coordinate : coordinates) {
    if (!depends_on(index, coordinate)) continue;
    const std::string role = role_of(coordinate.name());
    if (role.empty() || role == only.name) return false;
    has_coordinate = true;
  }
  return has_coordinate;
}

Search search_by_enumeration(const Index& index, const Predicate& facts,
                             std::span<const Index> coordinates) {
  const Question question(index, facts, coordinates);
  // Enumeration ignores facts that share no variable with the query, so each such fact is solved
  // separately to complete the point.
  Substitution point;
  for (Index asked = question.index; true;) {
    const Predicate open = substitute(question.facts, point);
    if (open.is_false() || (asked.is_constant() && asked.offset() >= 0))
      return {.is_decided = true};
    if (!asked.is_constant()) {
      const auto found = symbolic::enumerate(asked, open.conditions(), kMostPoints);
      if (!found || !found->counterexample) return {.is_decided = found.has_value()};
      point.insert(point.end(), found->counterexample->begin(), found->counterexample->end());
    }
    const Predicate rest = substitute(question.facts, point);
    if (rest.is_true()) return {true, question.restore(point)};
    if (!rest.is_false()) asked = -1 - rest.conditions().front();
  }
}

Search search_by_prover(const Index& index, const Predicate& facts,
                        std::span<const Index> coordinates, double seconds) {
  if (!(seconds > 0)) return {};
  const Question question(index, facts, coordinates);
  const auto timeout =
      std::chrono::ceil<symbolic::Timeout>(std::chrono::duration<double>(std::min(seconds, 1e6)));
  symbolic::Verdict verdict;
  try {
    // A size that divides is zero only in a view without elements.
    const Predicate has_elements = symbolic::positive_divisors(
        std::array<symbolic::Expression, 2>{question.index, question.facts});
    verdict = prove_equal(Predicate({question.index}), Predicate(), question.facts & has_elements,
                          timeout);
  } catch (const symbolic::ProverError&) {
    return {};  // Z3 is not installed.
  }
  if (verdict.status != symbolic::Verdict::Status::Refuted) {
    return {.is_decided = verdict.status == symbolic::Verdict::Status::Proven};
  }
  Substitution point;
  for (const auto& [name, value] : verdict.counterexample) {
    for (const auto& [original, renamed] : question.renaming) {
      if (renamed.name() == name) point.emplace_back(renamed, std::stoll(value));
    }
  }
  return {true, question.restore(point)};
}

Search search(const Index& index, const Predicate& facts, std::span<const Index> coordinates) {
  if (symbolic::bounds(index, facts).lower >= 0 || simplify(Predicate({index}), facts).is_true()) {
    return {.is_decided = true};
  }
  return search_by_enumeration(index, facts, coordinates);
}

Predicate inside(std::span<const Index> indices, const Shape& shape) {
  std::vector<Index> conditions;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    conditions.push_back(indices[axis]);
    conditions.push_back(shape[axis] - 1 - indices[axis]);
  }
  return Predicate(std::move(conditions));
}

}  // namespace quorem::equations
