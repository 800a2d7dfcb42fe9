// The normal form of minima, maxima and selects.

#include <algorithm>
#include <numeric>

#include "symbolic/expression/logic.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/matchers/matchers.h"

namespace quorem::symbolic::match {
namespace {

/// Sorting a chain, and looking through a nest, take a polynomial time in its size.
constexpr int64_t kLargestNest = 200;

/// Looks in one operand of an extremum for an inner operand that the other, its rival, beats.
struct Dominance {
  Kind kind;
  BoundsContext& domain;

  /// `sum` without such an operand. The outer operand less its rival is `excess + scale*sum`.
  std::optional<Index> prune(const Index& sum, const Index& excess, int64_t scale) const {
    for (const auto& [coefficient, atom] : sum.terms()) {
      if (!is_one_of(atom, kExtrema)) continue;
      const int64_t weight = checked_multiply(scale, coefficient);
      const Index rest = sum - coefficient * atom;
      // Changing one use of a shared atom would leave two to compute, and hide how they are
      // related.
      if (depends_on(rest, atom)) continue;
      const Index beside = excess + scale * rest;
      for (const size_t side : {1, 0}) {
        const Index& own = atom.operands()[side];
        const Index& other = atom.operands()[1 - side];
        if ((atom.kind() == kind) == (weight > 0)) {
          const Index lead = beside + weight * own;
          if (domain.never_negative(kind == Kind::Minimum ? lead : -lead)) {
            return rest + coefficient * other;
          }
        }
        if (const auto inner = prune(own, beside, weight)) {
          return rest + coefficient * combine(atom.kind(), *inner, other);
        }
      }
    }
    return std::nullopt;
  }
};

/// The order of a chain's operands. A constant comes last.
bool sorts_before(const Index& left, const Index& right) {
  if (left.is_constant() != right.is_constant()) return right.is_constant();
  return Index::compare(left, right) < 0;
}

Index last_operand(const Index& chain, Kind kind) {
  if (chain.kind() != kind) return chain;
  return std::max(last_operand(chain.operands()[0], kind), last_operand(chain.operands()[1], kind),
                  sorts_before);
}

/// The part of two constants that can leave both at no cost.
int64_t common_constant(const Index& x, const Index& y) {
  if (x.offset() == y.offset()) return x.offset();
  if (x.is_constant() || y.is_constant() || (x.offset() < 0) != (y.offset() < 0)) return 0;
  return x.offset() < 0 ? std::max(x.offset(), y.offset()) : std::min(x.offset(), y.offset());
}

/// The greatest common divisor of two sums if it is one of their coefficients, so that taking it
/// out costs no multiplication, and otherwise 1. Beside a constant it would save none either.
int64_t common_factor(const Index& x, const Index& y) {
  if (x.is_constant() || y.is_constant()) return 1;
  const int64_t factor = std::gcd(std::gcd(Linear(x).content(), Linear(y).content()),
                                  std::gcd(magnitude(x.offset()), magnitude(y.offset())));
  const auto is_factor = [&](const Term& term) { return magnitude(term.coefficient) == factor; };
  const bool is_free =
      std::ranges::any_of(x.terms(), is_factor) || std::ranges::any_of(y.terms(), is_factor);
  return is_free ? factor : 1;
}

}  // namespace

bool either_operand(const Index& extremum, Attempt& attempt) {
  const auto [first, second] = IndexNode::of(extremum)->pair();
  return attempt({.x = second, .y = first}) || attempt({.x = first, .y = second});
}

bool dominated_operand(const Index& extremum, Attempt& attempt) {
  if (written_size(extremum) > kLargestNest) return false;
  for (const size_t side : {0, 1}) {
    const Index& x = extremum.operands()[side];
    const Index& y = extremum.operands()[1 - side];
    if (!contains(x, kExtrema)) continue;
    const auto pruned = Dominance{extremum.kind(), attempt.domain()}.prune(x, -y, 1);
    if (pruned && attempt({.k = *pruned, .x = x, .y = y})) return true;
  }
  return false;
}

bool extract_common(const Index& choice, Attempt& attempt) {
  const auto& [first, second, condition] = IndexNode::of(choice)->operands;
  Index r = common_terms(first, second);
  r = r + common_constant(first - r, second - r);
  const Index x = first - r;
  const Index y = second - r;
  const int64_t m = common_factor(x, y);
  return (r != 0 || m != 1) && attempt({.c = condition,
                                        .m = m,
                                        .r = r,
                                        .x = divide_exactly(x, m).value_or(x),
                                        .y = divide_exactly(y, m).value_or(y)});
}

bool reflect(const Index& extremum, Attempt& attempt) {
  const auto is_falling = [](const Index& sum) {
    return std::ranges::all_of(sum.terms(), [](const Term& term) { return term.coefficient < 0; });
  };
  const std::span<const Index> operands = extremum.operands();
  return std::ranges::all_of(operands, is_falling) &&
         std::ranges::any_of(operands, needs_negation) &&
         attempt({.r = 0, .x = operands[0], .y = operands[1]});
}

// An insertion sort: the operands are sorted chains already, and the last of all moves outermost.
bool associate(const Index& extremum, Attempt& attempt) {
  const Kind kind = extremum.kind();
  if (written_size(extremum) > kLargestNest) return false;
  for (const size_t side : {0, 1}) {
    const Index& chain = extremum.operands()[side];
    const Index& other = extremum.operands()[1 - side];
    if (chain.kind() != kind) continue;
    const Index last = last_operand(chain, kind);
    if (!sorts_before(last_operand(other, kind), last)) continue;
    const auto [first, second] = IndexNode::of(chain)->pair();
    return attempt({.k = other, .x = last == first ? second : first, .y = last});
  }
  return false;
}

bool whole_select(const Index& select, Attempt& attempt) {
  const auto& [x, y, c] = IndexNode::of(select)->operands;
  return attempt({.c = c, .x = x, .y = y});
}

bool flip_select(const Index& select, Attempt& attempt) {
  const Index& condition = select.operands()[2];
  return attempt.domain().never_negative(opposite(condition)) &&
         !attempt.domain().never_negative(condition) && whole_select(select, attempt);
}

}  // namespace quorem::symbolic::match
