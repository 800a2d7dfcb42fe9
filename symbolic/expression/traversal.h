#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "quorem/symbolic/predicate.h"
#include "symbolic/expression/linear.h"

namespace quorem::symbolic {

/// Each atom of `indices` once, operands first. A variable's bounds are entered only on request.
std::vector<const IndexNode*> atoms_of(std::span<const Index> indices, bool with_bounds = false);

/// `index` with each of its own atoms replaced by `replace(atom)`.
template <typename Replace>
Index map_terms(const Index& index, const Replace& replace) {
  const std::span<const Term> terms = index.terms();
  absl::InlinedVector<Index, 8> replacements;
  bool changed = false;
  for (const Term& term : terms) {
    replacements.push_back(replace(term.atom));
    changed = changed || replacements.back() != term.atom;
  }
  if (!changed) return index;
  Linear sum;
  sum.offset = index.offset();
  for (size_t k = 0; k < terms.size(); ++k) sum.add(replacements[k], terms[k].coefficient);
  return sum.build();
}

/// The operation of `atom`, which is no variable, on `replace(operand)` for each of its operands.
template <typename Replace>
Index map_operands(const Index& atom, const Replace& replace) {
  const IndexNode* node = IndexNode::of(atom);
  const std::array<Index, 3> operands = {
      replace(node->operands[0]), replace(node->operands[1]),
      node->kind == Kind::Select ? replace(node->operands[2]) : Index()};
  if (operands == node->operands) return atom;
  return combine(node->kind, operands[0], operands[1], operands[2]);
}

/// An index by itself, or the conditions of a predicate.
std::span<const Index> indices_of(const Expression& expression);

/// `expression` with each of its `indices_of` replaced by `replace(index)`.
template <typename Replace>
Expression map_indices(const Expression& expression, const Replace& replace) {
  if (const auto* index = std::get_if<Index>(&expression)) return replace(*index);
  std::vector<Index> conditions;
  for (const Index& condition : indices_of(expression)) conditions.push_back(replace(condition));
  return Predicate(std::move(conditions));
}

/// `index` with `after` for `before`, which is an atom or a sum. A sum is found in any other that
/// has a multiple of its terms.
Index replaced(const Index& index, const Index& before, const Index& after);

/// The value of a select or a signed quotient by other atoms alone, for code that knows only those.
/// Nothing for an atom of another kind.
std::optional<Index> lowered(const Index& atom);

}  // namespace quorem::symbolic
