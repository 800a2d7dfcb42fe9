#include "core/runtime/sizes/ranges.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <unordered_set>
#include <variant>

#include "quorem/symbolic/simplify.h"

namespace quorem::runtime {
namespace {

using graph::Index;

/// The expressions that must not be negative for `program` to be valid, each once.
std::vector<Index> requirements(const graph::Program& program) {
  std::vector<Index> all;
  std::unordered_set<Index> seen;
  const auto require = [&](const Index& index) {
    if (!index.is_constant() && seen.insert(index).second) all.push_back(index);
  };
  for (const graph::Step& step : program.steps) {
    const auto* move = std::get_if<graph::Move>(&step.primitive);
    const symbolic::Movement* movement = move != nullptr ? &move->movement : nullptr;
    for (size_t axis = 0; axis < step.shape.size(); ++axis) {
      require(step.shape[axis] - 1);
      if (const auto* shrink = std::get_if<symbolic::Shrink>(movement)) {
        require(shrink->ranges[axis].first);
        require(program.steps[step.operands[0]].shape[axis] - shrink->ranges[axis].second);
      } else if (const auto* pad = std::get_if<symbolic::Pad>(movement)) {
        require(pad->widths[axis].first);
        require(pad->widths[axis].second);
      } else if (const auto* update = std::get_if<graph::Update>(&step.primitive)) {
        const Index& count = program.steps[step.operands[1]].shape[axis];
        require(update->starts[axis]);
        require(step.shape[axis] - 1 - update->starts[axis] - (count - 1) * update->steps[axis]);
      }
    }
  }
  return all;
}

/// A range for each variable.
class Box {
 public:
  Box(const Formulas& formulas, const Numbers& example) : variables_(formulas.variables) {
    for (size_t k = 0; k < variables_.size(); ++k) {
      ranges_.push_back({variables_[k].lower().offset(), variables_[k].upper().offset()});
      values_.push_back(example.indices[formulas.sources[k]]);
    }
  }

  /// Moves one bound at a time towards its variable's value, from the widest range on.
  void satisfy(const Index& requirement) {
    std::vector<size_t> order(variables_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {},
                             [&](size_t k) { return ranges_[k].lower - ranges_[k].upper; });
    for (const size_t k : order) {
      if (!depends_on(requirement, variables_[k])) continue;
      move_bound(ranges_[k].lower, values_[k], requirement);
      move_bound(ranges_[k].upper, values_[k], requirement);
    }
  }

  symbolic::Substitution narrowed() const {
    symbolic::Substitution variables;
    for (size_t k = 0; k < variables_.size(); ++k) {
      variables.emplace_back(
          variables_[k], Index::variable(variables_[k].name(), ranges_[k].lower, ranges_[k].upper));
    }
    return variables;
  }

  bool has_single_value() const {
    return std::ranges::any_of(ranges_,
                               [](const auto& range) { return range.lower == range.upper; });
  }

 private:
  /// How far below zero `requirement` may go.
  int64_t shortfall(const Index& requirement) const {
    const Index index = substitute(requirement, narrowed());
    return -std::min<int64_t>(symbolic::bounds(index).lower, 0);
  }

  /// Bisects for the loosest bound that does as much good as the tightest would.
  void move_bound(int64_t& bound, int64_t value, const Index& requirement) {
    const int64_t before = shortfall(requirement);
    if (before == 0) return;
    int64_t loose = bound;
    int64_t tight = bound = value;
    const int64_t best = shortfall(requirement);
    if (best == before) tight = loose;
    while (std::abs(tight - loose) > 1) {
      bound = std::midpoint(tight, loose);
      (shortfall(requirement) <= best ? tight : loose) = bound;
    }
    bound = tight;
  }

  std::vector<Index> variables_;
  std::vector<symbolic::Interval> ranges_;
  std::vector<int64_t> values_;
};

}  // namespace

bool narrow_ranges(Formulas& formulas, const graph::Program& skeleton, const Numbers& example) {
  Box box(formulas, example);
  for (const Index& requirement :
       requirements(with_numbers(skeleton, formulas.indices(example), example.literals))) {
    box.satisfy(requirement);
  }
  if (box.has_single_value()) return false;
  const symbolic::Substitution narrowed = box.narrowed();
  for (Index& variable : formulas.variables) variable = substitute(variable, narrowed);
  for (Index& expression : formulas.expressions) expression = substitute(expression, narrowed);
  return true;
}

}  // namespace quorem::runtime
