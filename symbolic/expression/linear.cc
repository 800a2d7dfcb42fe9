#include "symbolic/expression/linear.h"

#include <algorithm>
#include <numeric>

namespace quorem::symbolic {

Linear::Linear(const Index& index) : offset(index.offset()) {
  if (index.is_constant()) return;
  for (const Term& term : IndexNode::of(index)->terms) {
    addends.push_back({term.coefficient, IndexNode::of(term.atom)});
  }
}

void Linear::add(const IndexNode* atom, int64_t coefficient) {
  if (coefficient == 0) return;
  Addend* const first = addends.data();
  Addend* const last = first + addends.size();
  Addend* place = last;
  while (place != first && precedes(atom, place[-1].atom)) --place;
  if (place != first && place[-1].atom == atom) {
    --place;
    coefficient = checked_add(place->coefficient, coefficient);
    place->coefficient = coefficient;
    if (coefficient == 0) {
      std::copy(place + 1, last, place);
      addends.pop_back();
    }
  } else {
    const ptrdiff_t later = last - place;
    Addend* moved = &addends.emplace_back(Addend{coefficient, atom});
    for (ptrdiff_t k = 0; k < later; ++k, --moved) std::swap(moved[0], moved[-1]);
  }
  if (coefficient < -kUnbounded) throw_overflow();
}

void Linear::add(const Index& index, int64_t factor) {
  offset = checked_add(offset, checked_multiply(index.offset(), factor));
  if (index.is_constant()) return;
  for (const Term& term : IndexNode::of(index)->terms) {
    add(IndexNode::of(term.atom), checked_multiply(term.coefficient, factor));
  }
}

void Linear::add(const Linear& other, int64_t factor) {
  offset = checked_add(offset, checked_multiply(other.offset, factor));
  for (const auto& [coefficient, atom] : other.addends) {
    add(atom, checked_multiply(coefficient, factor));
  }
}

void Linear::scale(int64_t factor) {
  offset = checked_multiply(offset, factor);
  for (Addend& addend : addends) {
    addend.coefficient = checked_multiply(addend.coefficient, factor);
    if (addend.coefficient < -kUnbounded) throw_overflow();
  }
}

int64_t Linear::coefficient(const IndexNode* atom) const {
  for (const Addend& addend : addends) {
    if (addend.atom == atom) return addend.coefficient;
  }
  return 0;
}

int64_t Linear::content() const {
  int64_t divisor = 0;
  for (const Addend& addend : addends) {
    divisor = std::gcd(divisor, addend.coefficient);
    if (divisor == 1) break;
  }
  return divisor;
}

uint64_t Linear::support() const {
  uint64_t bits = 0;
  for (const Addend& addend : addends) bits |= addend.atom->support;
  return bits;
}

int64_t coefficient_of(const Index& index, const IndexNode* atom) {
  for (const Term& term : index.terms()) {
    if (IndexNode::of(term.atom) == atom) return term.coefficient;
  }
  return 0;
}

bool needs_negation(const Index& sum) {
  return !sum.is_constant() && sum.offset() == 0 &&
         std::ranges::all_of(sum.terms(), [](const Term& term) { return term.coefficient == -1; });
}

}  // namespace quorem::symbolic
