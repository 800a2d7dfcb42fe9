#pragma once

#include <array>
#include <optional>
#include <vector>

#include "symbolic/bounds/domain.h"

namespace quorem::symbolic {

/// `sum = stride*high + low`, where `low // stride` is `carry` throughout a domain.
struct Split {
  Index high;
  Index low;
  Index carry;
};

/// Looks for the high and low digits of a sum.
///
/// Any multiple of the stride may move between a term's two parts, so this is a search for the
/// narrowest `low` in a lattice. Writing each quotient as its numerator over its divisor, less a
/// fraction, makes the lattice triangular: residues can then be chosen one atom at a time, from the
/// outermost quotient inwards, with an estimate of the width that prunes nearly every branch.
class Splitter {
 public:
  Splitter(const Index& sum, BoundsContext& domain);

  std::optional<Split> split(int64_t stride);

 private:
  static constexpr size_t kMaxAtoms = 24;

  struct Row {
    const IndexNode* atom = nullptr;
    int64_t coefficient = 0;
    /// The width of the atom's range.
    double width = 0;
    /// The width of the fraction that a quotient drops; zero for an atom that is not expanded.
    double fraction = 0;
    /// Later rows, and their weights in the quotient.
    absl::InlinedVector<std::pair<size_t, double>, 6> parts;
  };

  struct Choice {
    /// What the quotients that were written out add to each row's coefficient.
    std::array<double, kMaxAtoms> inherited{};
    /// The coefficients of `low`.
    std::array<int64_t, kMaxAtoms> residues{};
  };

  void search(size_t row, double width, double fractions);
  void choose(size_t row, int64_t residue, double width, double fractions);
  std::optional<Split> check(Linear low);
  std::optional<Split> split_by_relations();

  const Index& sum_;
  BoundsContext& domain_;
  absl::InlinedVector<Row, 8> rows_;
  int64_t stride_ = 1;
  int steps_left_ = 0;
  int checks_left_ = 0;
  Choice choice_;
  std::optional<Split> found_;
};

/// Splits `sum` by a symbolic stride.
std::optional<Split> split_by_size(const Index& sum, const Index& stride, BoundsContext& domain);

/// The symbolic sizes by which `sum` may have been flattened.
std::vector<Index> likely_strides(const Index& sum);

/// The divisors of `value` above 1, in descending order. For a huge value, some may be missing.
absl::InlinedVector<int64_t, 32> divisors_of(int64_t value);

}  // namespace quorem::symbolic
