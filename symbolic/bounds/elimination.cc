#include "symbolic/bounds/elimination.h"

#include <algorithm>
#include <numeric>

#include "symbolic/expression/digits.h"
#include "symbolic/expression/polynomial.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

/// How many inequalities one search may try in all, and how many it may chain.
constexpr int kBudget = 48;
constexpr int kMaxChain = 12;
constexpr size_t kMaxAddends = 64;
/// A polynomial step starts searches of its own, so it is kept to small expressions.
constexpr int64_t kMaxPolynomialSize = 200;

/// Whether a variable of a quotient's numerator is a size and not a coordinate: the divisor or
/// another variable's bound uses it.
bool is_size(const Index& variable, const Index& divisor, std::span<const Index> variables) {
  return depends_on(divisor, variable) || std::ranges::any_of(variables, [&](const Index& other) {
           return depends_on(other.upper(), variable);
         });
}

class Search {
 public:
  explicit Search(BoundsContext& domain) : domain_(domain) {}

  /// Which relations a branch has used, and how many inequalities.
  struct Path {
    uint64_t relations = 0;
    int length = 0;
  };

  int64_t upper(Linear form, Path path) {
    // A Gomory cut: dividing by the coefficients' gcd and rounding is stronger than linear
    // programming.
    const int64_t offset = std::exchange(form.offset, 0);
    const int64_t content = form.content();
    if (content == 0) return saturate(offset);
    if (content > 1) {
      for (Addend& addend : form.addends) addend.coefficient /= content;
    }
    return add_upper(saturate(offset), content, upper_of_primitive(form, path));
  }

 private:
  int64_t box(const Linear& form) {
    int64_t total = 0;
    for (const auto& [coefficient, atom] : form.addends) {
      total = add_upper(total, coefficient, domain_.atom_range(atom));
    }
    return total;
  }

  /// The variables that `bits` are tied to by relations that are still unused.
  uint64_t tied_to(uint64_t bits, uint64_t used) const {
    const std::span<const Index> relations = domain_.relations();
    for (uint64_t before = 0; before != bits;) {
      before = bits;
      for (size_t k = 0; k < relations.size(); ++k) {
        if ((used >> k & 1) == 0 && (support(relations[k]) & bits) != 0) {
          bits |= support(relations[k]);
        }
      }
    }
    return bits;
  }

  int64_t upper_of_primitive(const Linear& form, Path path) {
    const auto [coefficient, atom] = form.addends.back();
    const bool independent = domain_.relations().empty() && atom->depth == 1;
    if (independent || budget_ <= 0 || path.length >= kMaxChain ||
        form.addends.size() > kMaxAddends) {
      return box(form);
    }
    const Interval range = domain_.atom_range(atom);
    Linear rest = form;
    rest.addends.pop_back();
    int64_t best = kUnbounded;
    try {
      best = by_relations(form, path);
      if ((atom->support & tied_to(rest.support(), path.relations)) != 0) {
        best = std::min(best, by_definition(form, rest, path));
      }
    } catch (const std::overflow_error&) {
      best = std::min(best, box(form));  // An inequality that overflows is left unused.
    }
    return std::min(best, add_upper(upper(std::move(rest), path), coefficient, range));
  }

  /// Cancels the last atom of `form` against `nonnegative`, which holds it with the other sign.
  int64_t by_inequality(const Linear& form, const Linear& nonnegative, Path path) {
    const auto [coefficient, atom] = form.addends.back();
    const int64_t other = nonnegative.coefficient(atom);
    if (other == 0 || (other > 0) == (coefficient > 0)) return kUnbounded;
    const int64_t common = std::gcd(coefficient, other);
    const int64_t scale = magnitude(other) / common;
    Linear sum = form;
    sum.scale(scale);
    sum.add(nonnegative, magnitude(coefficient) / common);
    --budget_;
    const int64_t scaled = upper(std::move(sum), {path.relations, path.length + 1});
    return scaled == kUnbounded ? kUnbounded : floor_quotient(scaled, scale);
  }

  int64_t by_relations(const Linear& form, Path path) {
    const auto [coefficient, atom] = form.addends.back();
    const std::span<const Index> relations = domain_.relations();
    int64_t best = kUnbounded;
    for (size_t k = 0; k < relations.size(); ++k) {
      if ((path.relations >> k & 1) != 0) continue;
      const int64_t other = coefficient_of(relations[k], atom);
      if (other == 0 || (other > 0) == (coefficient > 0)) continue;
      best = std::min(best, by_inequality(form, Linear(relations[k]),
                                          {path.relations | uint64_t{1} << k, path.length}));
    }
    return best;
  }

  /// An upper bound of `rest + factor*replacement`.
  int64_t replaced(Linear rest, int64_t factor, const Index& replacement, Path path) {
    rest.add(replacement, factor);
    --budget_;
    return upper(std::move(rest), {path.relations, path.length + 1});
  }

  int64_t by_definition(const Linear& form, const Linear& rest, Path path) {
    const auto [coefficient, atom] = form.addends.back();
    const auto [first, second] = atom->pair();
    switch (atom->kind) {
      case Kind::Variable: {
        const Index& end = coefficient > 0 ? second : first;
        return end.is_constant() ? kUnbounded : replaced(rest, coefficient, end, path);
      }
      case Kind::Quotient:
        if (second.is_constant()) return by_quotient(form, rest, path);
        return by_factor(form, atom, path);
      case Kind::Product:
        return by_factor(form, IndexNode::of(second), path);
      case Kind::SignedQuotient:
        return kUnbounded;
      default: {
        const int64_t one = replaced(rest, coefficient, first, path);
        const int64_t other = replaced(rest, coefficient, second, path);
        const bool either_bounds_it =
            atom->kind == (coefficient > 0 ? Kind::Minimum : Kind::Maximum);
        return either_bounds_it ? std::min(one, other) : std::max(one, other);
      }
    }
  }

  /// Eliminates a quotient by `d*q <= x <= d*q + d - 1`. The bound of a digit such as `x//4 -
  /// 3*(x//12)` is tight only if `x//12` is read as a quotient of `x//4`.
  int64_t by_quotient(const Linear& form, const Linear& rest, Path path) {
    const auto [coefficient, atom] = form.addends.back();
    std::optional<Nesting> nesting = nest_in_any(atom, rest.addends);
    if (!nesting) nesting = Nesting{Linear(atom->operands[0]), constant_divisor(atom)};
    Linear& remainder = nesting->numerator;
    remainder.add(atom, -nesting->divisor);
    if (coefficient < 0) {
      remainder.scale(-1);
      remainder.add(Index(nesting->divisor - 1));
    }
    return by_inequality(form, remainder, path);
  }

  /// Writes `form` as `factor*cofactor + others`, and bounds the factor where the cofactor's sign
  /// is known.
  int64_t by_factor(const Linear& form, const IndexNode* factor, Path path) {
    const Index whole = form.build();
    if (written_size(whole) > kMaxPolynomialSize) return kUnbounded;
    const auto [cofactor, others] = divide_out(whole, factor->share());
    const int direction = sign(cofactor, path);
    if (direction == 0) return kUnbounded;
    const bool rising = direction > 0;
    int64_t best = kUnbounded;
    const auto consider = [&, &others = others](const Index& bound) {
      best = std::min(best, replaced(Linear(others), 1, bound, path));
    };
    const auto [first, second] = factor->pair();
    if (factor->kind == Kind::Variable && factor->depth > 1) {
      consider(cofactor * (rising ? second : first));
    } else if (factor->kind == (rising ? Kind::Minimum : Kind::Maximum)) {
      consider(cofactor * first);
      consider(cofactor * second);
    } else if (factor->kind == Kind::Quotient) {
      if (const auto bound = by_remainder(factor, cofactor, path)) consider(*bound);
      if (rising && !second.is_constant()) {
        if (const auto ceiling = quotient_ceiling(factor)) consider(cofactor * *ceiling);
      }
    }
    for (size_t k = 0; k < domain_.relations().size(); ++k) {
      const Index& relation = domain_.relations()[k];
      if ((path.relations >> k & 1) == 0 && coefficient_of(relation, factor) == (rising ? -1 : 1)) {
        const Index end = factor->share() + (rising ? relation : -relation);
        if (precedes_all(end, factor)) consider(cofactor * end);
      }
    }
    const Interval range = domain_.atom_range(factor);
    const int64_t end = rising ? range.upper : range.lower;
    if (magnitude(end) != kUnbounded && !cofactor.is_constant()) consider(cofactor * end);
    return best;
  }

  /// 1 if `index` is never negative, -1 if it is never positive, and otherwise 0.
  int sign(const Index& index, Path path) {
    if (plain_range(index).lower >= 0) return 1;
    if (plain_range(index).upper <= 0) return -1;
    if (replaced({}, -1, index, path) <= 0) return 1;
    return replaced({}, 1, index, path) <= 0 ? -1 : 0;
  }

  static bool precedes_all(const Index& index, const IndexNode* atom) {
    return index.is_constant() || precedes(IndexNode::of(index.terms().back().atom), atom);
  }

  /// An upper bound of `cofactor*quotient` in which the multiples of the divisor are gone.
  std::optional<Index> by_remainder(const IndexNode* quotient, const Index& cofactor, Path path) {
    const auto [numerator, divisor] = quotient->pair();
    Division division{0, cofactor};
    if (!divisor.is_constant()) {
      division = divide_out(cofactor, divisor);
    } else if (const auto exact = divide_exactly(cofactor, divisor)) {
      division = {*exact, 0};
    }
    const int direction = division.quotient == 0 ? 0 : sign(division.quotient, path);
    if (direction == 0) return std::nullopt;
    return division.quotient * (direction > 0 ? numerator : numerator - divisor + 1) +
           division.rest * quotient->share();
  }

  BoundsContext& domain_;
  int budget_ = kBudget;
};

}  // namespace

int64_t maximize(BoundsContext& domain, const Linear& form, uint64_t unusable) {
  return Search(domain).upper(form, {unusable, 0});
}

std::optional<Index> quotient_ceiling(const IndexNode* quotient) {
  BoundsContext domain;
  const auto [numerator, divisor] = quotient->pair();
  if (quotient->size > kMaxPolynomialSize) return std::nullopt;
  try {
    // A guess, from the far corner of the numerator's variables, which is then checked.
    Substitution corner;
    const std::vector<Index> used = variables(numerator);
    for (const Index& variable : used) {
      if (is_size(variable, divisor, used)) continue;
      const bool falling = domain.range(divide_out(numerator, variable).quotient).upper <= 0;
      corner.emplace_back(variable, falling ? variable.lower() : variable.upper());
    }
    const Index count = divide_out(substitute(numerator, corner) + 1, divisor).quotient;
    const bool simpler = count.is_constant() || IndexNode::of(count)->depth < quotient->depth;
    if (simpler && domain.never_negative(count * divisor - 1 - numerator)) return count - 1;
    return std::nullopt;
  } catch (const std::overflow_error&) {
    return std::nullopt;
  }
}

}  // namespace quorem::symbolic
