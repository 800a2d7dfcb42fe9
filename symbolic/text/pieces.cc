#include "symbolic/text/pieces.h"

#include <algorithm>
#include <numeric>

#include "symbolic/expression/digits.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// Arranging takes cubic time.
constexpr size_t kMaxArrangedTerms = 40;

/// A piece costs the sign before it, and a multiplication unless it stands alone.
int64_t piece_cost(const Index& coefficient) {
  return coefficient == 1 || coefficient == -1 ? 1 : 2;
}

int64_t terms_cost(const Index& sum, bool constant_is_free) {
  int64_t cost = sum.offset() != 0 && !constant_is_free ? 1 : 0;
  for (const auto& [coefficient, atom] : sum.terms()) {
    cost +=
        piece_cost(coefficient) + static_cast<int64_t>(factors_of(IndexNode::of(atom)).size()) - 1;
  }
  return cost;
}

bool holds_factor(const Index& sum, const Index& atom) {
  return std::ranges::any_of(sum.terms(), [&](const Term& term) {
    const Factors factors = factors_of(IndexNode::of(term.atom));
    return std::ranges::find(factors, IndexNode::of(atom)) != factors.end();
  });
}

std::vector<Index> quotients_in(const Index& sum) {
  std::vector<Index> found;
  for (const Term& term : sum.terms()) {
    for (const IndexNode* factor : factors_of(IndexNode::of(term.atom))) {
      if ((kinds_of(factor->kind) & kQuotients) != 0 &&
          std::ranges::count(found, factor->share()) == 0) {
        found.push_back(factor->share());
      }
    }
  }
  return found;
}

/// The multiples of a remainder that would cancel the quotient, or a term of the numerator.
std::vector<Index> multipliers(const Index& rest, const Index& quotient, const Fraction& fraction) {
  std::vector<Index> found;
  const auto add = [&](const std::optional<Index>& multiplier) {
    if (multiplier && *multiplier != 0 && std::ranges::count(found, *multiplier) == 0 &&
        complexity(*multiplier).divisions == 0) {
      found.push_back(*multiplier);
    }
  };
  add(divide_exactly(-divide_out(rest, quotient).quotient, fraction.divisor));
  for (const auto& [coefficient, atom] : fraction.numerator.terms()) {
    add(divide_exactly(coefficient_of(rest, IndexNode::of(atom)), coefficient));
    if (!fraction.divisor.is_constant()) {
      add(divide_exactly(divide_out(rest, atom).quotient, coefficient));
    }
  }
  return found;
}

Piece scaled(Piece::Form form, const Index& subject, const Index& multiplier) {
  if (multiplier.is_constant()) return {multiplier.offset(), form, subject};
  const Term& last = multiplier.terms().back();
  if (multiplier == last.coefficient * last.atom)
    return {last.coefficient, form, subject, last.atom};
  return last.coefficient < 0 ? Piece{-1, form, subject, -multiplier}
                              : Piece{1, form, subject, multiplier};
}

/// `coarse` as a quotient of `fine`, if they have one numerator and a divisor is symbolic.
std::optional<Fraction> nest_by_size(const Index& coarse, const Index& fine) {
  if (coarse.kind() != Kind::Quotient || fine.kind() != Kind::Quotient || coarse == fine ||
      coarse.operands()[1].is_constant() || coarse.operands()[0] != fine.operands()[0]) {
    return std::nullopt;
  }
  const std::optional<Index> ratio = divide_exactly(coarse.operands()[1], fine.operands()[1]);
  if (!ratio || plain_range(*ratio).lower < 0) return std::nullopt;
  return Fraction{fine, *ratio};
}

/// `sum` without the common divisor of its coefficients, and with its last term positive.
Index primitive_part(const Index& sum) {
  const int64_t content = std::gcd(Linear(sum).content(), magnitude(sum.offset()));
  return divide_exactly(sum, sum.terms().back().coefficient > 0 ? content : -content).value_or(sum);
}

/// Takes out of `rest` the product of two sums that saves the most operators, if one saves any.
std::optional<Piece> take_product(Index& rest, bool constant_is_free) {
  if (rest.terms().size() > kMaxArrangedTerms || rest.terms().size() < 2) return std::nullopt;
  Factors factors;
  for (const Term& term : rest.terms()) {
    if (term.atom.kind() != Kind::Product) continue;
    for (const IndexNode* factor : factors_of(IndexNode::of(term.atom))) {
      if (std::ranges::count(factors, factor) == 0) factors.push_back(factor);
    }
  }
  std::optional<Piece> best;
  Index best_rest;
  int64_t least = terms_cost(rest, constant_is_free);
  for (const IndexNode* factor : factors) {
    const Index cofactor = divide_out(rest, factor->share()).quotient;
    const Index group = primitive_part(cofactor);
    if (group.kind() != Kind::Sum) continue;
    const Index own =
        cofactor.terms().back().coefficient / group.terms().back().coefficient * factor->share();
    for (const Index& scale : {own, divide_out(rest, group).quotient}) {
      if (scale.is_constant()) continue;
      const Index after = rest - scale * group;
      const int64_t cost =
          terms_cost(after, constant_is_free) + terms_cost(scale, false) + terms_cost(group, false);
      if (cost >= least) continue;
      least = cost;
      best = scaled(Piece::Form::Group, group, scale);
      if (best->coefficient < 0 &&
          std::ranges::any_of(group.terms(), [](const Term& x) { return x.coefficient < 0; })) {
        best = scaled(Piece::Form::Group, -group, -scale);
      }
      best_rest = after;
    }
  }
  if (best) rest = best_rest;
  return best;
}

}  // namespace

/// Takes one piece out of a sum.
struct Arranger::Move {
  /// In halves of an operator. A remainder wins a tie, and a group loses one.
  int64_t gain = 0;
  Piece piece;
  Index rest;
  Index quotient;
  Fraction fraction;
};

std::vector<Fraction> Arranger::fractions(const Index& quotient, const Index& sum) const {
  if (const auto found = settled_.find(quotient); found != settled_.end()) return {found->second};
  std::vector<Fraction> all = {{quotient.operands()[0], quotient.operands()[1]}};
  for (const Term& term : sum.terms()) {
    if (!precedes(IndexNode::of(term.atom), IndexNode::of(quotient))) break;
    if (const auto nesting = nest(IndexNode::of(quotient), IndexNode::of(term.atom))) {
      all.push_back({nesting->numerator.build(), nesting->divisor});
    }
  }
  if (quotient.operands()[1].is_constant()) return all;
  for (const Index& other : quotients_in(sum)) {
    if (const auto nested = nest_by_size(quotient, other)) all.push_back(*nested);
  }
  return all;
}

void Arranger::consider(const Index& rest, const Index& quotient, const Fraction& fraction,
                        bool constant_is_free, Move& best) const {
  const int64_t before = terms_cost(rest, constant_is_free);
  const auto offer = [&](Piece::Form form, const Index& multiplier, const Index& value) {
    const Index after = rest - multiplier * value;
    int64_t gain = before - terms_cost(after, constant_is_free) - piece_cost(multiplier);
    const bool is_remainder = form == Piece::Form::Remainder;
    // `%` is one more operator unless it replaces the `//`.
    if (is_remainder && holds_factor(after, quotient)) --gain;
    gain = 2 * gain + (is_remainder ? 1 : 0);
    if (gain <= best.gain) return;
    const Piece piece = scaled(form, is_remainder ? quotient : value, multiplier);
    best = {gain, piece, after, quotient, fraction};
  };
  for (const Index& multiplier : multipliers(rest, quotient, fraction)) {
    offer(Piece::Form::Remainder, multiplier, fraction.numerator - fraction.divisor * quotient);
    if (fraction.numerator.kind() == Kind::Sum) {
      offer(Piece::Form::Group, multiplier, fraction.numerator);
    }
  }
}

Pieces Arranger::arrange(const Index& sum, bool constant_is_free) {
  Pieces pieces;
  Index rest = sum;
  std::vector<Index> used;
  while (std::max(rest.terms().size(), used.size()) <= kMaxArrangedTerms) {
    // Taking out a remainder may uncover the quotients of its numerator.
    std::vector<Index> quotients = quotients_in(rest);
    std::ranges::copy_if(quotients_in(sum), std::back_inserter(quotients),
                         [&](const Index& x) { return std::ranges::count(quotients, x) == 0; });
    std::erase_if(quotients, [&](const Index& x) { return std::ranges::count(used, x) != 0; });
    Move best;
    for (auto quotient = quotients.rbegin(); quotient != quotients.rend(); ++quotient) {
      try {
        for (const Fraction& fraction : fractions(*quotient, sum)) {
          consider(rest, *quotient, fraction, constant_is_free, best);
        }
      } catch (const std::overflow_error&) {
        continue;  // The quotient is written as it is held.
      }
    }
    if (best.gain == 0) break;
    pieces.list.push_back(best.piece);
    rest = best.rest;
    settled_.try_emplace(best.quotient, best.fraction);
    used.push_back(best.quotient);
  }
  for (bool found = contains(rest, kinds_of(Kind::Product)); found;) {
    try {
      const std::optional<Piece> product = take_product(rest, constant_is_free);
      found = product.has_value();
      if (product) pieces.list.push_back(*product);
    } catch (const std::overflow_error&) {
      break;  // The other products are written as they are held.
    }
  }
  std::ranges::reverse(pieces.list);
  std::vector<Piece> atoms;
  for (const auto& [coefficient, atom] : rest.terms()) {
    atoms.push_back({coefficient, Piece::Form::Atom, atom});
  }
  pieces.list.insert(pieces.list.begin(), atoms.begin(), atoms.end());
  std::ranges::stable_sort(pieces.list, std::greater(), [](const Piece& piece) {
    // A group that comes first needs no brackets. Symbolic strides are the largest.
    const bool is_bare = piece.form == Piece::Form::Group && piece.coefficient == 1;
    const size_t degree = piece.form == Piece::Form::Atom
                              ? factors_of(IndexNode::of(piece.subject)).size()
                              : (piece.scale == 1 ? 1 : 2);
    return std::tuple(is_bare, degree, magnitude(piece.coefficient));
  });
  pieces.constant = rest.offset();
  return pieces;
}

Fraction Arranger::fraction(const Index& quotient) {
  const Fraction held{quotient.operands()[0], quotient.operands()[1]};
  return settled_.try_emplace(quotient, held).first->second;
}

}  // namespace quorem::symbolic
