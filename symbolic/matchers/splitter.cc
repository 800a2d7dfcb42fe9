#include "symbolic/matchers/splitter.h"

#include <algorithm>
#include <cmath>

#include "symbolic/expression/digits.h"
#include "symbolic/expression/polynomial.h"

namespace quorem::symbolic {
namespace {

constexpr int kMaxSteps = 200;
constexpr int kMaxChecks = 4;
/// The fractions of related quotients are not independent, so their widths count for less.
constexpr double kFractionWeight = 0.5;
constexpr double kRoundingError = 1e-9;

}  // namespace

Splitter::Splitter(const Index& sum, BoundsContext& domain) : sum_(sum), domain_(domain) {
  Linear pending(sum);  // Only its order of atoms matters.
  absl::InlinedVector<Nesting, 4> definitions;
  while (!pending.addends.empty() && rows_.size() + pending.addends.size() <= kMaxAtoms) {
    const IndexNode* atom = pending.addends.back().atom;
    pending.addends.pop_back();
    const Interval range = domain.atom_range(atom);
    Row& row = rows_.emplace_back();
    row.atom = atom;
    row.coefficient = coefficient_of(sum, atom);
    row.width = static_cast<double>(range.upper) - static_cast<double>(range.lower);
    if (constant_divisor(atom) == 0) continue;
    std::optional<Nesting> nesting = nest_in_any(atom, pending.addends);
    if (!nesting) nesting = Nesting{Linear(atom->operands[0]), constant_divisor(atom)};
    const Addends& parts = nesting->numerator.addends;
    if (rows_.size() + pending.addends.size() + parts.size() > kMaxAtoms) continue;
    for (const Addend& part : parts) {
      if (pending.coefficient(part.atom) == 0) pending.add(part.atom, 1);
    }
    row.fraction = 1 - 1 / static_cast<double>(nesting->divisor);
    definitions.push_back(std::move(*nesting));
  }
  const Nesting* definition = definitions.begin();
  for (Row& row : rows_) {
    if (row.fraction == 0) continue;
    for (const auto& [coefficient, atom] : definition->numerator.addends) {
      row.parts.emplace_back(
          std::ranges::find(rows_, atom, &Row::atom) - rows_.begin(),
          static_cast<double>(coefficient) / static_cast<double>(definition->divisor));
    }
    ++definition;
  }
}

std::optional<Split> Splitter::check(Linear low) {
  const auto runs_away = [this](const Addend& addend) {
    return is_runaway(addend.coefficient, stride_) && addend.atom->kind == Kind::Quotient;
  };
  if (std::ranges::any_of(low.addends, runs_away)) return std::nullopt;
  low.offset = sum_.offset();
  Split split{.low = low.build()};
  const Interval range = domain_.range(split.low);
  const int64_t carry = floor_quotient(range.lower, stride_);
  if (carry != floor_quotient(range.upper, stride_)) return std::nullopt;
  Linear high(sum_);
  high.add(low, -1);
  for (Addend& addend : high.addends) addend.coefficient /= stride_;
  split.high = high.build();
  split.carry = carry;
  return split;
}

void Splitter::choose(size_t row, int64_t residue, double width, double fractions) {
  const Row& current = rows_[row];
  const double effective = static_cast<double>(residue) + choice_.inherited[row];
  const double size = std::abs(effective) < kRoundingError ? 0 : std::abs(effective);
  const double room = static_cast<double>(stride_ - 1) * (1 + kRoundingError) + kRoundingError;
  choice_.residues[row] = residue;
  if (size != 0 && current.fraction != 0) {
    const double own = size * current.fraction;
    if (width + std::max(own, kFractionWeight * (fractions + own)) <= room) {
      for (const auto& [part, weight] : current.parts)
        choice_.inherited[part] += effective * weight;
      search(row + 1, width, fractions + own);
      for (const auto& [part, weight] : current.parts)
        choice_.inherited[part] -= effective * weight;
    }
  }
  if (width + size * current.width + kFractionWeight * fractions <= room) {
    search(row + 1, width + size * current.width, fractions);
  }
}

void Splitter::search(size_t row, double width, double fractions) {
  if (found_ || checks_left_ == 0 || --steps_left_ < 0) return;
  if (row == rows_.size()) {
    Linear low;
    for (size_t k = row; k-- > 0;) low.add(rows_[k].atom, choice_.residues[k]);
    --checks_left_;
    found_ = check(std::move(low));
    return;
  }
  const Row& current = rows_[row];
  const auto stride = static_cast<double>(stride_);
  int64_t residue = nearest_remainder(current.coefficient, stride_);
  double effective = static_cast<double>(residue) + choice_.inherited[row];
  if (2 * std::abs(effective) > stride) {
    const double turns = std::nearbyint(effective / stride);
    if (std::abs(turns * stride) > 0x1p60) return;
    residue -= static_cast<int64_t>(turns) * stride_;
    effective -= turns * stride;
  }
  choose(row, residue, width, fractions);
  if (current.fraction == 0 && current.width > 1) return;
  // A term that spans less than one stride a unit has further candidates: `3*(x % 2)` is narrower
  // than 4, yet holds `-6*(x // 2)`.
  const int64_t inwards = effective > 0 ? -stride_ : stride_;
  for (const int64_t turns : {1, -1, 2}) {
    choose(row, checked_add(residue, checked_multiply(turns, inwards)), width, fractions);
  }
}

/// A fact that bounds several terms together may bound the low digits as a whole.
std::optional<Split> Splitter::split_by_relations() {
  for (const Index& relation : domain_.relations()) {
    // Rewriting ends only because no rule brings in a new atom.
    const auto is_known = [this](const Term& term) {
      return std::ranges::find(rows_, IndexNode::of(term.atom), &Row::atom) != rows_.end();
    };
    if (!std::ranges::all_of(relation.terms(), is_known)) continue;
    const Term& last = relation.terms().back();
    const int64_t residue =
        nearest_remainder(coefficient_of(sum_, IndexNode::of(last.atom)), stride_);
    for (const int64_t factor : {int64_t{1}, int64_t{-1}, residue / last.coefficient}) {
      if (factor == 0) continue;
      Linear rest(sum_);
      rest.add(relation, -factor);
      Linear low;
      low.add(relation, factor);
      bool is_whole = true;
      for (const auto& [coefficient, atom] : rest.addends) {
        const int64_t left = nearest_remainder(coefficient, stride_);
        is_whole = is_whole && (left == 0 || coefficient_of(relation, atom) == 0);
        low.add(atom, left);
      }
      if (!is_whole) continue;
      if (auto split = check(std::move(low))) return split;
    }
  }
  return std::nullopt;
}

std::optional<Split> Splitter::split(int64_t stride) {
  stride_ = stride;
  if (Linear(sum_).content() % stride == 0) return check({});
  found_.reset();
  steps_left_ = kMaxSteps;
  checks_left_ = kMaxChecks;
  if (!rows_.empty()) search(0, 0, 0);
  if (!found_ && domain_.constrains(sum_)) return split_by_relations();
  return std::move(found_);
}

std::optional<Split> split_by_size(const Index& sum, const Index& stride, BoundsContext& domain) {
  const Division division = divide_out(sum, stride);
  for (const int64_t carry : {0, -1, 1}) {
    const Index low = division.rest - carry * stride;
    if (domain.never_negative(low) && domain.never_negative(stride - 1 - low)) {
      return Split{division.quotient, division.rest, carry};
    }
  }
  return std::nullopt;
}

std::vector<Index> likely_strides(const Index& sum) {
  std::vector<Index> strides;
  const auto add = [&](const Index& stride) {
    if (!stride.is_constant() && std::ranges::find(strides, stride) == strides.end()) {
      strides.push_back(stride);
    }
  };
  for (const auto& [coefficient, atom] : sum.terms()) {
    if (atom.kind() != Kind::Product) continue;
    for (const IndexNode* factor : factors_of(IndexNode::of(atom))) {
      const Index cofactor = divide_out(sum, factor->share()).quotient;
      add(cofactor.is_constant() || cofactor.terms().back().coefficient > 0 ? cofactor : -cofactor);
    }
  }
  return strides;
}

absl::InlinedVector<int64_t, 32> divisors_of(int64_t value) {
  constexpr int64_t kLargestTrial = 1000;
  constexpr size_t kMaxDivisors = 512;
  absl::InlinedVector<int64_t, 32> divisors = {1};
  for (int64_t prime = 2; value > 1; prime += prime == 2 ? 1 : 2) {
    if (prime > kLargestTrial || prime * prime > value) prime = value;
    const size_t count = divisors.size();
    for (; value % prime == 0; value /= prime) {
      if (divisors.size() > kMaxDivisors) continue;
      const size_t end = divisors.size();
      for (size_t k = end - count; k < end; ++k) divisors.push_back(divisors[k] * prime);
    }
    if (value == 1) break;
  }
  std::ranges::sort(divisors, std::greater());
  divisors.pop_back();
  return divisors;
}

}  // namespace quorem::symbolic
