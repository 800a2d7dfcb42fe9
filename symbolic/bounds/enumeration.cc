#include "symbolic/bounds/enumeration.h"

#include <algorithm>
#include <numeric>
#include <string>

#include "symbolic/bounds/tabulator.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// Raising a variable by `period` raises an expression by `rise`, whatever the other variables are.
struct Repetition {
  int64_t period = 1;
  int64_t rise = 0;
};

/// How the atoms of a tabulator repeat along one variable.
class Periods {
 public:
  Periods(std::span<const IndexNode* const> atoms, const IndexNode* variable, int64_t longest)
      : atoms_(atoms), longest_(longest) {
    for (const IndexNode* atom : atoms) {
      known_.push_back(atom->kind == Kind::Variable ? Repetition{1, atom == variable ? 1 : 0}
                                                    : of_operation(atom, variable));
    }
  }

  /// Nothing if it does not repeat within the variable's range.
  std::optional<Repetition> of(const Index& index) const {
    Repetition total;
    for (const Term& term : index.terms()) {
      const auto& part =
          known_[std::ranges::find(atoms_, IndexNode::of(term.atom)) - atoms_.begin()];
      if (!part) return std::nullopt;
      const int64_t scale = part->period / std::gcd(total.period, part->period);
      if (scale > longest_ / total.period) return std::nullopt;
      total.period *= scale;
      total.rise = checked_add(checked_multiply(total.rise, scale),
                               checked_multiply(checked_multiply(term.coefficient, part->rise),
                                                total.period / part->period));
    }
    return total;
  }

 private:
  std::optional<Repetition> of_operation(const IndexNode* atom, const IndexNode* variable) const {
    if ((atom->support & variable->support) == 0) return Repetition{};
    const int64_t divisor = constant_divisor(atom);
    if (divisor == 0) return of_periodic_operands(atom);
    const std::optional<Repetition> inner = of(atom->operands[0]);
    if (!inner) return std::nullopt;
    const int64_t common = std::gcd(inner->rise, divisor);
    if (divisor / common > longest_ / inner->period) return std::nullopt;
    return Repetition{inner->period * (divisor / common), inner->rise / common};
  }

  std::optional<Repetition> of_periodic_operands(const IndexNode* atom) const {
    int64_t period = 1;
    for (const Index& operand : atom->operands) {
      const std::optional<Repetition> part = of(operand);
      if (!part || part->rise != 0) return std::nullopt;
      const int64_t scale = part->period / std::gcd(period, part->period);
      if (scale > longest_ / period) return std::nullopt;
      period *= scale;
    }
    return Repetition{period, 0};
  }

  std::span<const IndexNode* const> atoms_;
  int64_t longest_;
  absl::InlinedVector<std::optional<Repetition>, 16> known_;
};

/// A range of the variable that holds a counterexample, if any exists. A counterexample remains one
/// when shifted by a period in a direction in which the index does not rise and no fact falls.
Interval values_to_try(const Tabulator& tabulator, const IndexNode* variable,
                       std::span<const Index> facts, const Index& index) {
  const Interval range = variable->range;
  if (range.lower == range.upper) return range;
  const Periods periods(tabulator.atoms(), variable, range.upper - range.lower);
  int64_t period = 1;
  bool may_lower = true;
  bool may_raise = true;
  for (size_t k = 0; k <= facts.size(); ++k) {
    const std::optional<Repetition> part = periods.of(k < facts.size() ? facts[k] : index);
    if (!part) return range;
    const int64_t scale = part->period / std::gcd(period, part->period);
    if (scale > (range.upper - range.lower) / period) return range;
    period *= scale;
    const int64_t wanted_rise = k < facts.size() ? part->rise : -part->rise;
    may_lower = may_lower && wanted_rise <= 0;
    may_raise = may_raise && wanted_rise >= 0;
  }
  if (may_lower) return {range.lower, range.lower + period - 1};
  return may_raise ? Interval{range.upper - period + 1, range.upper} : range;
}

/// Visits every point of a box once, in a scattered order, so as to meet a counterexample early.
class Tour {
 public:
  Tour(std::vector<Interval> box, int64_t count) : box_(std::move(box)), digits_(box_.size()) {
    auto leap = static_cast<int64_t>(static_cast<double>(count) * 0.618) + 1;
    while (std::gcd(leap, count) != 1) ++leap;
    for (const auto& [lower, upper] : box_) {
      leap_.push_back(leap % (upper - lower + 1));
      leap /= upper - lower + 1;
    }
  }

  void fill(Tabulator& tabulator) {
    for (size_t k = 0; k < Tabulator::kBatch; ++k) {
      int64_t carry = 0;
      for (size_t axis = 0; axis < box_.size(); ++axis) {
        const auto [lower, upper] = box_[axis];
        tabulator.column(axis)[k] = lower + digits_[axis];
        const int64_t next = digits_[axis] + leap_[axis] + carry;
        carry = next > upper - lower ? 1 : 0;
        digits_[axis] = next - carry * (upper - lower + 1);
      }
    }
  }

 private:
  std::vector<Interval> box_;
  std::vector<int64_t> digits_;
  std::vector<int64_t> leap_;
};

}  // namespace

std::vector<Index> related_conditions(const Index& index, std::span<const Index> facts) {
  std::vector<Index> found;
  uint64_t bits = support(index);
  for (uint64_t before = 0; before != bits;) {
    before = bits;
    for (const Index& fact : facts) bits |= (support(fact) & bits) != 0 ? support(fact) : 0;
  }
  std::ranges::copy_if(facts, std::back_inserter(found),
                       [&](const Index& fact) { return (support(fact) & bits) != 0; });
  found.push_back(index);
  return found;
}

std::optional<Enumeration> enumerate(const Index& index, std::span<const Index> facts,
                                     int64_t most_points) {
  const std::vector<Index> all = related_conditions(index, facts);
  facts = std::span(all).first(all.size() - 1);
  std::optional<Tabulator> tabulator = Tabulator::of(all);
  if (!tabulator) return std::nullopt;
  const auto variables = tabulator->atoms().first(tabulator->variable_count());
  std::vector<Interval> box;
  int64_t count = 1;
  for (const IndexNode* variable : variables) {
    box.push_back(values_to_try(*tabulator, variable, facts, index));
    if (box.back().upper - box.back().lower + 1 > most_points / count) return std::nullopt;
    count *= box.back().upper - box.back().lower + 1;
  }
  Tour tour(std::move(box), count);
  for (int64_t done = 0; done < count; done += Tabulator::kBatch) {
    tour.fill(*tabulator);
    tabulator->run();
    Tabulator::Column signs = tabulator->values(index);
    for (const Index& fact : facts) {
      const Tabulator::Column values = tabulator->values(fact);
      for (size_t k = 0; k < Tabulator::kBatch; ++k) signs[k] &= ~values[k];
    }
    const auto* negative = std::ranges::find_if(signs, [](int64_t sign) { return sign < 0; });
    if (negative == signs.end()) continue;
    Substitution point;
    for (size_t axis = 0; axis < variables.size(); ++axis) {
      point.emplace_back(variables[axis]->share(),
                         tabulator->column(axis)[negative - signs.begin()]);
    }
    return Enumeration{std::move(point)};
  }
  return Enumeration{};
}

bool is_refuted_by_enumeration(std::span<const Index> conditions, int64_t most_points) {
  // Leaving out a condition or a bound only makes more points to refute.
  const std::vector<const IndexNode*> atoms = atoms_of(conditions);
  std::vector<Index> kept(conditions.begin(), conditions.end());
  Substitution periodic;
  for (const IndexNode* atom : atoms) {
    if (atom->kind != Kind::Variable || magnitude(atom->range) < INT32_MAX) continue;
    const Periods periods(atoms, atom, most_points);
    int64_t period = 1;
    std::erase_if(kept, [&](const Index& condition) {
      const std::optional<Repetition> part = periods.of(condition);
      if (!part || part->rise != 0 || std::lcm(period, part->period) > most_points) return true;
      period = std::lcm(period, part->period);
      return false;
    });
    const std::string name = "period " + std::to_string(periodic.size());
    periodic.emplace_back(atom->share(), Index::variable(name, 0, period - 1));
  }
  if (kept.empty()) return false;
  for (Index& condition : kept) condition = substitute(condition, periodic);
  const auto found =
      enumerate(-1 - kept.back(), std::span(kept).first(kept.size() - 1), most_points);
  return found && !found->counterexample;
}

}  // namespace quorem::symbolic
