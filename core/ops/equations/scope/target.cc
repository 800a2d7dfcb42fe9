// The left of an equation, each index of which must write every element of its axis once.

#include <algorithm>

#include "core/ir/sizes.h"
#include "core/ops/equations/scope/scope.h"

namespace quorem::equations {
namespace {

using Form = Syntax::Form;

bool is_name(const Syntax* syntax) { return syntax->form == Form::Name; }

}  // namespace

Scope::Target Scope::read_target(const Syntax& syntax) {
  Target target{.syntax = &syntax, .is_product = std::ranges::all_of(factors_of(syntax), is_name)};
  if (target.is_product) {
    for (const Syntax* factor : factors_of(syntax)) target.terms.push_back({.coordinate = factor});
  } else {
    read_terms(syntax, false, target.terms);
    const bool subtracts = std::ranges::any_of(target.terms, &Term::is_negative);
    for (Term& term : target.terms) choose_coordinate(term, subtracts);
  }
  for (const Term& term : target.terms) {
    if (term.coordinate != nullptr) introduce(*term.coordinate, false);
  }
  return target;
}

/// Multiplies out, so that `(b*F + f)*G + g` has three terms.
void Scope::read_terms(const Syntax& syntax, bool is_negative, std::vector<Term>& terms) const {
  if (syntax.is_operator("+") || syntax.is_operator("-")) {
    read_terms(syntax.operands[0], is_negative, terms);
    read_terms(syntax.operands[1], is_negative != syntax.is_operator("-"), terms);
  } else if (syntax.form == Form::Brackets || syntax.form == Form::Negation) {
    read_terms(syntax.operands[0], is_negative != (syntax.form == Form::Negation), terms);
  } else if (syntax.form == Form::Name || syntax.form == Form::Number) {
    terms.push_back({.multipliers = {&syntax}, .is_negative = is_negative});
  } else if (syntax.is_operator("*")) {
    std::vector<Term> left;
    std::vector<Term> right;
    read_terms(syntax.operands[0], is_negative, left);
    read_terms(syntax.operands[1], false, right);
    if (left.size() > 1 && right.size() > 1) text_.fail(syntax.position, "multiply these sums out");
    for (const Term& first : left) {
      for (const Term& second : right) {
        Term& term = terms.emplace_back(first);
        term.multipliers.insert(term.multipliers.end(), second.multipliers.begin(),
                                second.multipliers.end());
        term.is_negative = first.is_negative != second.is_negative;
      }
    }
  } else {
    text_.fail(syntax.position, "an index on the left is a sum of multiples of coordinates; put ",
               "the rest on the right");
  }
}

/// Chooses which name in a term is its coordinate. In order of preference: one with a range in the
/// text, one that the right-hand side uses and is not an argument, any that it uses, or the first.
void Scope::choose_coordinate(Term& term, bool subtracts) const {
  const auto likelihood = [&](const Syntax* factor) {
    if (!is_name(factor)) return 0;
    if (!factor->operands.empty()) return 4;
    if (equation_.right.mentions(factor->name)) return argument(factor->name) == nullptr ? 3 : 2;
    return subtracts ? 0 : 1;  // The `n` of `n - 1 - i`.
  };
  const auto best = std::ranges::max_element(term.multipliers, {}, likelihood);
  if (likelihood(*best) == 0) return;
  term.coordinate = *best;
  term.multipliers.erase(best);
}

bool Scope::match_stride(const Term& term, const Size& stride, bool may_infer) {
  Size product = 1;
  const Syntax* unknown = nullptr;
  for (const Syntax* factor : term.multipliers) {
    if (is_name(factor) && coordinate(factor->name) != nullptr) {
      text_.fail(factor->position, factor->name, " is a coordinate, so it cannot be a multiplier");
    }
    if (is_known(*factor)) {
      product = product * index(*factor);
    } else if (std::exchange(unknown, factor) != nullptr) {
      return false;
    }
  }
  if (unknown == nullptr) return graph::provably_equal(product, stride);
  const std::optional<Size> value = may_infer ? roles::quotient(stride, product) : std::nullopt;
  if (value) sizes_.emplace_back(unknown->name, *value);
  return value.has_value();
}

bool Scope::solve(Target& target, Packing& packing) {
  std::vector<const Term*> open;
  for (const Term& term : target.terms) {
    if (term.coordinate == nullptr) continue;
    if (!find(term.coordinate->name)->has_range) return false;
    open.push_back(&term);
  }
  const auto variable = [this](const Term* term) { return *coordinate(term->coordinate->name); };
  const auto is_unit = [&](const Term* term) { return extent_of(variable(term)) == 1; };
  // From the fastest digit up. Where several would do, the one written last is the faster.
  std::ranges::reverse(open);
  Size stride = 1;
  Size wanted_constant = 0;
  while (!open.empty()) {
    auto next = target.is_product ? open.begin() : open.end();
    for (const bool may_infer : {false, true}) {
      if (next != open.end()) break;
      next = std::ranges::find_if(
          open, [&](const Term* term) { return match_stride(*term, stride, may_infer); });
    }
    if (next == open.end()) next = std::ranges::find_if(open, is_unit);
    if (next == open.end()) {
      text_.fail<ShapeError>(open.front()->coordinate->position, "the index must write each cell ",
                             "once, so the multiplier of ", open.front()->coordinate->name,
                             " must be ", stride);
    }
    const Index digit = variable(*next);
    packing.insert(packing.begin(), {digit, stride, (*next)->is_negative});
    if ((*next)->is_negative) wanted_constant = wanted_constant + stride * digit.upper();
    stride = stride * extent_of(digit);
    open.erase(next);
  }

  // One name that is not given may stand in the constant, as in `n - 1 - i`.
  const Term* unknown = nullptr;
  for (const Term& term : target.terms) {
    if (term.coordinate != nullptr) continue;
    if (unknown == nullptr && !term.is_negative &&
        !std::ranges::all_of(term.multipliers, [this](const Syntax* x) { return is_known(*x); })) {
      unknown = &term;
      continue;
    }
    Size product = term.is_negative ? -1 : 1;
    for (const Syntax* factor : term.multipliers) product = product * index(*factor);
    wanted_constant = wanted_constant - product;
  }
  if (has_coordinate(wanted_constant) ||
      !(unknown != nullptr ? match_stride(*unknown, wanted_constant, true)
                           : graph::provably_equal(wanted_constant, 0))) {
    text_.fail<ShapeError>(target.syntax->position, "the index must write each cell once, so its ",
                           "lowest value must be 0");
  }
  return target.is_solved = true;
}

}  // namespace quorem::equations
