#include <algorithm>
#include <numeric>

#include "symbolic/matchers/matchers.h"
#include "symbolic/matchers/splitter.h"

namespace quorem::symbolic::match {
namespace {

bool bound_on_quotient(const Index& condition, Attempt& attempt, int64_t sign) {
  const std::span<const Term> terms = condition.terms();
  for (size_t k = terms.size(); k-- > 0;) {
    const auto& [coefficient, atom] = terms[k];
    if (coefficient != sign || atom.kind() != Kind::Quotient) continue;
    const auto [x, c] = IndexNode::of(atom)->pair();
    const Index y = condition - sign * atom;
    if (depends_on(y, atom)) continue;
    if (attempt({.c = c, .x = x, .y = y})) return true;
  }
  return false;
}

/// Only a lone extremum is split, since each one doubles the conditions.
bool bound_on_extremum(const Index& condition, Attempt& attempt, Kind kind, int64_t sign) {
  const auto is_wanted = [&](const Term& term) {
    return term.atom.kind() == (term.coefficient > 0 ? Kind::Minimum : Kind::Maximum);
  };
  if (std::ranges::count_if(condition.terms(), is_wanted) != 1) return false;
  const auto& [coefficient, atom] = *std::ranges::find_if(condition.terms(), is_wanted);
  constexpr int64_t kLargestSplit = 64;
  if (atom.kind() != kind || written_size(atom) > kLargestSplit) return false;
  const auto [x, y] = IndexNode::of(atom)->pair();
  return attempt({.m = sign * coefficient, .r = condition - coefficient * atom, .x = x, .y = y});
}

/// Whether the deepest atom whose coefficient changes size gets a smaller one, which makes
/// repeated division end.
bool is_smaller(const Index& after, const Index& before) {
  const auto by_size = [](const Term& left, const Term& right) {
    if (left.atom != right.atom)
      return precedes(IndexNode::of(left.atom), IndexNode::of(right.atom));
    return magnitude(left.coefficient) < magnitude(right.coefficient);
  };
  return std::lexicographical_compare(after.terms().rbegin(), after.terms().rend(),
                                      before.terms().rbegin(), before.terms().rend(), by_size);
}

/// The common divisors of the largest coefficients, in descending order.
absl::InlinedVector<int64_t, 16> constant_strides(const Index& condition) {
  absl::InlinedVector<int64_t, 16> sizes;
  for (const Term& term : condition.terms()) sizes.push_back(magnitude(term.coefficient));
  std::ranges::sort(sizes, std::greater());
  absl::InlinedVector<int64_t, 16> strides;
  int64_t common = 0;
  for (const int64_t size : sizes) {
    common = std::gcd(common, size);
    if (common > 1 && (strides.empty() || strides.back() != common)) strides.push_back(common);
  }
  return strides;
}

}  // namespace

bool whole_condition(const Index& condition, Attempt& attempt) { return attempt({.x = condition}); }

bool divide_condition(const Index& condition, Attempt& attempt) {
  const auto propose = [&](const Index& stride, const std::optional<Split>& split) {
    return split && attempt({.a = stride, .k = split->carry, .q = split->high, .r = split->low});
  };
  for (const Index& stride : likely_strides(condition)) {
    if (propose(stride, split_by_size(condition, stride, attempt.domain()))) return true;
  }
  const auto strides = constant_strides(condition);
  if (strides.empty()) return false;
  Splitter splitter(condition, attempt.domain());
  return std::ranges::any_of(strides, [&](int64_t stride) {
    const std::optional<Split> split = splitter.split(stride);
    return split && is_smaller(split->high, condition) && propose(stride, split);
  });
}

bool quotient_at_least(const Index& condition, Attempt& attempt) {
  return bound_on_quotient(condition, attempt, 1);
}

bool quotient_at_most(const Index& condition, Attempt& attempt) {
  return bound_on_quotient(condition, attempt, -1);
}

bool solve_quotient(const Index& condition, Attempt& attempt) {
  for (const auto& [coefficient, atom] : condition.terms()) {
    // This rule gives conditions whose coefficient is 1, and must leave those alone.
    if (atom.kind() != Kind::Quotient || magnitude(coefficient) == 1) continue;
    const Interval range = attempt.domain().range(atom);
    const Index y = condition - coefficient * atom;
    if (range.lower != range.upper || depends_on(y, atom)) continue;
    const auto [x, c] = IndexNode::of(atom)->pair();
    if (attempt({.c = c, .k = range.lower, .m = coefficient, .x = x, .y = y})) return true;
  }
  return false;
}

bool below_minimum(const Index& condition, Attempt& attempt) {
  return bound_on_extremum(condition, attempt, Kind::Minimum, 1);
}

bool above_maximum(const Index& condition, Attempt& attempt) {
  return bound_on_extremum(condition, attempt, Kind::Maximum, -1);
}

}  // namespace quorem::symbolic::match
