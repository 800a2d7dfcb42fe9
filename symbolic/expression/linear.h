#pragma once

#include <cstdint>

#include "symbolic/expression/node.h"

namespace quorem::symbolic {

/// A sum being worked on. It borrows its atoms: whatever was added must outlive it.
struct Linear {
  /// Sorted, so that the deepest atom is last. No coefficient is zero.
  Addends addends;
  int64_t offset = 0;

  Linear() = default;
  explicit Linear(const Index& index);

  void add(const IndexNode* atom, int64_t coefficient);
  void add(const Index& index, int64_t factor = 1);
  void add(const Linear& other, int64_t factor = 1);
  /// `factor` is not zero.
  void scale(int64_t factor);

  int64_t coefficient(const IndexNode* atom) const;
  /// The greatest common divisor of the coefficients, or zero if there are none.
  int64_t content() const;
  uint64_t support() const;

  Index build() const { return IndexNode::sum(addends, offset); }
};

/// The coefficient of `atom` in `index`, or zero.
int64_t coefficient_of(const Index& index, const IndexNode* atom);

/// Whether computing `sum` takes a negation, as `-x - y` does and `3 - x` and `-2*x` do not.
bool needs_negation(const Index& sum);

}  // namespace quorem::symbolic
