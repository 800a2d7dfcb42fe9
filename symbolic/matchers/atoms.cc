#include <algorithm>
#include <numeric>

#include "symbolic/expression/polynomial.h"
#include "symbolic/matchers/matchers.h"
#include "symbolic/matchers/splitter.h"

namespace quorem::symbolic::match {
namespace {

bool unnest_with_sign(const Index& quotient, Attempt& attempt, int64_t sign) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  const std::span<const Term> terms = numerator.terms();
  for (size_t k = terms.size(); k-- > 0;) {
    const auto& [coefficient, atom] = terms[k];
    if (coefficient != sign || atom.kind() != Kind::Quotient) continue;
    const auto [x, a] = IndexNode::of(atom)->pair();
    const Index y = numerator - sign * atom;
    if (depends_on(y, atom)) continue;

    if (attempt({.a = a, .b = divisor, .x = x, .y = y})) return true;
  }
  return false;
}

bool cancel_symbolic_factor(const Index& numerator, const Index& divisor, Attempt& attempt) {
  std::vector<Index> strides = likely_strides(numerator);
  for (const IndexNode* factor : factors_of(IndexNode::of(divisor.terms().back().atom))) {
    strides.push_back(factor->share());
  }
  for (const Index& stride : strides) {
    const std::optional<Index> rest = divide_exactly(divisor, stride);
    if (!rest || *rest == 1 || (rest->is_constant() && rest->offset() < 0)) continue;
    const std::optional<Split> split = split_by_size(numerator, stride, attempt.domain());
    if (split &&
        attempt({.a = stride, .b = *rest, .k = split->carry, .q = split->high, .r = split->low})) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool single_value(const Index& atom, Attempt& attempt) {
  const bool is_variable = atom.kind() == Kind::Variable;
  if (is_variable && atom.lower() == atom.upper()) return attempt({.k = atom.lower(), .x = atom});
  const Interval range = attempt.domain().range(atom);
  return range.lower == range.upper && attempt({.k = range.lower, .x = atom});
}

bool constant_quotient(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  if (!divisor.is_constant()) return attempt({.c = divisor, .k = 0, .x = numerator});
  const Interval range = attempt.domain().range(numerator);
  const int64_t value = floor_quotient(range.lower, divisor.offset());
  return value == floor_quotient(range.upper, divisor.offset()) &&
         attempt({.c = divisor, .k = value, .x = numerator});
}

bool extract_multiple(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  if (!divisor.is_constant()) {
    const auto [q, r] = divide_out(numerator, divisor);
    return q != 0 && attempt({.c = divisor, .q = q, .r = r});
  }
  const int64_t c = divisor.offset();
  Linear q;
  Linear r;
  q.offset = floor_quotient(numerator.offset(), c);
  r.offset = floor_remainder(numerator.offset(), c);
  for (const auto& [coefficient, atom] : numerator.terms()) {
    const int64_t residue = nearest_remainder(coefficient, c);
    q.add(IndexNode::of(atom), checked_add(coefficient, -residue) / c);
    r.add(IndexNode::of(atom), residue);
  }
  if (q.addends.empty() && q.offset == 0) return false;
  return attempt({.c = divisor, .q = q.build(), .r = r.build()});
}

bool mirror(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  const int64_t c = constant_divisor(IndexNode::of(quotient));
  // Mirrors if most coefficients are negative; the first breaks a tie. A coefficient of half the
  // divisor is its own mirror image, and does not count.
  int64_t votes = 0;
  bool any = false;
  for (const Term& term : numerator.terms()) {
    if (c != 0 && term.coefficient != nearest_remainder(term.coefficient, c)) return false;
    if (c != 0 && term.coefficient == c - term.coefficient) continue;
    votes += (term.coefficient > 0 ? 1 : -1) * (any ? 2 : 3);
    any = true;
  }
  if (c == 0 && divide_out(divisor - 1 - numerator, divisor).quotient != 1) return false;
  const bool is_upper_half = c == 2 && numerator.offset() == 1;
  return (votes < 0 || is_upper_half) && attempt({.c = divisor, .x = numerator});
}

bool exact_quotient(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  const std::optional<Split> split =
      divisor.is_constant() ? Splitter(numerator, attempt.domain()).split(divisor.offset())
                            : split_by_size(numerator, divisor, attempt.domain());
  return split && attempt({.c = divisor, .k = split->carry, .q = split->high, .r = split->low});
}

bool cancel_factor(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  if (!divisor.is_constant() && cancel_symbolic_factor(numerator, divisor, attempt)) return true;
  const int64_t content = std::gcd(Linear(divisor).content(), magnitude(divisor.offset()));
  auto strides = divisors_of(content);
  if (divisor.is_constant()) strides.erase(strides.begin());
  if (strides.empty()) return false;
  Splitter splitter(numerator, attempt.domain());
  return std::ranges::any_of(strides, [&, &divisor = divisor](int64_t stride) {
    const std::optional<Split> split = splitter.split(stride);
    return split && attempt({.a = stride,
                             .b = divide_exactly(divisor, stride).value_or(1),
                             .k = split->carry,
                             .q = split->high,
                             .r = split->low});
  });
}

bool unnest(const Index& quotient, Attempt& attempt) {
  return unnest_with_sign(quotient, attempt, 1);
}

bool unnest_negative(const Index& quotient, Attempt& attempt) {
  return unnest_with_sign(quotient, attempt, -1);
}

bool signed_multiple(const Index& quotient, Attempt& attempt) {
  const auto [numerator, divisor] = IndexNode::of(quotient)->pair();
  const auto [q, r] = divide_out(numerator, divisor);
  return q != 0 && attempt({.c = divisor, .q = q, .r = r});
}

}  // namespace quorem::symbolic::match
