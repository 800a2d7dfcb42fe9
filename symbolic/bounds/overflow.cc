#include "symbolic/bounds/overflow.h"

#include <algorithm>

#include "symbolic/bounds/domain.h"
#include "symbolic/expression/traversal.h"

namespace quorem::symbolic {

bool stays_below(const Index& index, int64_t limit) {
  if (plain_reach(index) < limit) return true;
  BoundsContext everywhere;
  const auto is_small = [&](const Index& sum) {
    int64_t total = magnitude(sum.offset());
    for (const auto& [coefficient, atom] : sum.terms()) {
      total = add_upper(total, magnitude(coefficient),
                        magnitude(everywhere.atom_range(IndexNode::of(atom))));
    }
    return total < limit;
  };
  return is_small(index) && std::ranges::all_of(atoms_of({&index, 1}), [&](const IndexNode* atom) {
           return atom->kind == Kind::Variable || std::ranges::all_of(atom->operands, is_small);
         });
}

}  // namespace quorem::symbolic
