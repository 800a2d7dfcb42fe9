#include "symbolic/maps/cases.h"

#include <optional>

#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {
namespace {

constexpr int kMostCases = 128;
constexpr int64_t kLargestInCases = 500;

/// A min or max that has none within it.
std::optional<Index> innermost_extremum(const Index& index) {
  for (const Term& term : index.terms()) {
    const Kind kind = term.atom.kind();
    if (kind == Kind::Variable) continue;
    for (const Index& operand : term.atom.operands()) {
      if (auto found = innermost_extremum(operand)) return found;
    }
    if (kind == Kind::Minimum || kind == Kind::Maximum) return term.atom;
  }
  return std::nullopt;
}

Index with_atom_replaced(const Index& index, const Index& old, const Index& replacement) {
  return map_terms(index, [&](const Index& atom) {
    if (atom == old) return replacement;
    if (atom.kind() == Kind::Variable) return atom;
    const Index first = with_atom_replaced(atom.operands()[0], old, replacement);
    const Index second = with_atom_replaced(atom.operands()[1], old, replacement);
    // A case that cannot arise may have a divisor of zero.
    const bool is_void =
        atom.kind() == Kind::Quotient && second.is_constant() && second.offset() < 1;
    return combine(atom.kind(), first, is_void ? 1 : second);
  });
}

bool holds_in_each_case(const Index& index, const Predicate& facts, int& cases_left) {
  if (facts.is_false() || bounds(index, facts).lower >= 0) return true;
  if (--cases_left < 0 || written_size(index) > kLargestInCases) return false;
  const std::optional<Index> extremum = innermost_extremum(index);
  if (!extremum) return !facts.is_true() && bounds(simplify(index, facts), facts).lower >= 0;
  const Index& first = extremum->operands()[0];
  const Index& second = extremum->operands()[1];
  const Index lead = extremum->kind() == Kind::Maximum ? first - second : second - first;
  const auto holds = [&](const Index& taken, const Predicate& when) {
    return holds_in_each_case(with_atom_replaced(index, *extremum, taken), simplify(facts & when),
                              cases_left);
  };
  return holds(first, less_equal(0, lead)) && holds(second, less(lead, 0));
}

}  // namespace

bool never_negative(const Index& index) {
  if (index.is_constant()) return index.offset() >= 0;
  int cases_left = kMostCases;
  return holds_in_each_case(index, {}, cases_left);
}

bool always_equal(const Index& left, const Index& right) {
  if (left == right) return true;
  const Index difference = simplify(left - right);
  return difference == 0 || (never_negative(difference) && never_negative(-difference));
}

}  // namespace quorem::symbolic
