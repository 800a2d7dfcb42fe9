#pragma once

#include <span>
#include <vector>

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

}  // namespace quorem::symbolic
