// The normal form makes equal quotients look alike, but is not always the shortest: it has
// `v - (v + 2)//3` for `2*v // 3`. This last pass trades terms between a quotient and its sum.

#include <algorithm>

#include "symbolic/bounds/overflow.h"
#include "symbolic/expression/traversal.h"
#include "symbolic/rules/rewriter.h"
#include "symbolic/rules/rule.h"

namespace quorem::symbolic {
namespace {

/// In tenths of an operator. The small parts break ties, for fewer terms and fewer minus signs.
int64_t term_cost(int64_t coefficient, bool in_numerator) {
  if (coefficient == 0) return 0;
  return (magnitude(coefficient) == 1 ? 10 : 20) + (in_numerator ? (coefficient < 0 ? 1 : 0) : 2);
}

struct Variant {
  bool mirrored = false;
  /// The multiple of the divisor that leaves the numerator.
  Linear extracted;
  int64_t cost = 0;
};

/// The cheapest way to write `weight * (numerator // divisor)` within `sum`, with this sign.
Variant best_variant(const Index& sum, const Term& term, bool mirrored, bool may_shift) {
  const Index& numerator = term.atom.operands()[0];
  const int64_t divisor = constant_divisor(IndexNode::of(term.atom));
  const int64_t sign = mirrored ? -1 : 1;
  const int64_t weight = sign * term.coefficient;
  Variant variant{.mirrored = mirrored};
  // A constant costs an addition. Without one, terms that are all negative cost a negation.
  bool needs_operator = true;
  for (const auto& [coefficient, atom] : numerator.terms()) {
    const int64_t outside = coefficient_of(sum, IndexNode::of(atom));
    const auto cost = [&, inside = sign * coefficient](int64_t shift) {
      return term_cost(checked_add(inside, checked_multiply(-shift, divisor)), true) +
             term_cost(checked_add(outside, checked_multiply(shift, weight)), false);
    };
    int64_t best = 0;
    for (const int64_t shift : {int64_t{-1}, int64_t{1}, -outside / weight}) {
      if (may_shift && cost(shift) < cost(best)) best = shift;
    }
    variant.extracted.add(IndexNode::of(atom), best);
    variant.cost += cost(best);
    needs_operator = needs_operator && sign * coefficient - best * divisor < 0;
  }
  needs_operator = needs_operator || numerator.offset() != (mirrored ? divisor - 1 : 0);
  variant.cost += needs_operator ? 10 : 0;
  return variant;
}

class Shortener {
 public:
  Shortener(Index index, Steps steps) : index_(std::move(index)), steps_(steps) {}

  const Index& index() const { return index_; }

  /// Tries the quotients of `sum`, which is a part of the whole.
  bool improve(const Index& sum, std::span<const IndexNode* const> fixed) {
    return std::ranges::any_of(sum.terms(), [&](const Term& term) {
      const IndexNode* atom = IndexNode::of(term.atom);
      if (constant_divisor(atom) == 0 || std::ranges::find(fixed, atom) != fixed.end())
        return false;
      const Variant plain = best_variant(sum, term, false, true);
      const Variant mirrored = best_variant(sum, term, true, true);
      const Variant& best = mirrored.cost < plain.cost ? mirrored : plain;
      return best.cost < best_variant(sum, term, false, false).cost && adopt(term.atom, best);
    });
  }

 private:
  /// Applies one rule to `atom` throughout `index`, and gives the quotient that takes its place.
  Index apply(std::string_view name, const Index& atom, const Bindings& bindings, Index& index) {
    Rewrite step;
    BoundsContext domain;
    Attempt attempt(find_rule(name), atom, domain, steps_ == nullptr ? nullptr : &step);
    if (!attempt(bindings)) return atom;
    const Index after = std::get<Index>(attempt.take_result());
    index = substitute(index, {{atom, after}});
    step.result = index;
    if (steps_ != nullptr) pending_.push_back(std::move(step));
    return after.terms().back().atom;
  }

  bool adopt(Index atom, const Variant& variant) {
    pending_.clear();
    Index index = index_;
    const Index divisor = atom.operands()[1];
    if (variant.mirrored) {
      atom = apply("mirror", atom, {.c = divisor, .x = atom.operands()[0]}, index);
    }
    if (const Index q = variant.extracted.build(); q != 0) {
      const Index r = atom.operands()[0] - divisor * q;
      apply("extract-multiple", atom, {.c = divisor, .q = q, .r = r}, index);
    }
    // The quotient may have other users, and the constant must not sway the choice.
    const auto weigh = [](const Index& x) {
      return std::pair(complexity(x - x.offset() + 1), written_size(x));
    };
    if (weigh(index) >= weigh(index_) || !stays_computable(index_, index)) return false;
    index_ = std::move(index);
    if (steps_ != nullptr) steps_->insert(steps_->end(), pending_.begin(), pending_.end());
    return true;
  }

  Index index_;
  Steps steps_;
  std::vector<Rewrite> pending_;
};

}  // namespace

Index shorten(const Index& index, const Predicate& facts, Steps steps) {
  constexpr int64_t kLargestShortened = 2000;
  if (is_affine(index) || written_size(index) > kLargestShortened) return index;
  const std::vector<const IndexNode*> fixed = atoms_of(facts.conditions());
  Shortener shortener(index, steps);
  try {
    for (bool changed = true; changed;) {
      const Index whole = shortener.index();
      changed =
          shortener.improve(whole, fixed) ||
          std::ranges::any_of(atoms_of({&whole, 1}), [&](const IndexNode* atom) {
            return atom->kind != Kind::Variable && (shortener.improve(atom->operands[0], fixed) ||
                                                    shortener.improve(atom->operands[1], fixed));
          });
    }
  } catch (const std::overflow_error&) {
    return shortener.index();  // Every form so far is right.
  }
  return shortener.index();
}

}  // namespace quorem::symbolic
