#include "symbolic/expression/linear.h"

#include <numeric>

namespace quorem::symbolic {

void Linear::add(const IndexNode* atom, int64_t coefficient) {
  if (coefficient == 0) return;
  auto* place = addends.end();
  while (place != addends.begin() && precedes(atom, place[-1].atom)) --place;
  if (place != addends.begin() && place[-1].atom == atom) {
    --place;
    coefficient = checked_add(place->coefficient, coefficient);
    place->coefficient = coefficient;
    if (coefficient == 0) addends.erase(place);
  } else {
    addends.push_back({coefficient, atom});
    for (size_t k = addends.size() - 1; k > 0 && precedes(atom, addends[k - 1].atom); --k) {
      std::swap(addends[k], addends[k - 1]);
    }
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

}  // namespace quorem::symbolic
