#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "symbolic/prover/smt.h"
#include "symbolic/prover/solver.h"

namespace quorem::symbolic {

/// Index expressions written out for the solver, term by term as they are held. It uses neither
/// the normaliser nor the bounds, which are what it is there to check.
class Query {
 public:
  /// A variable is assumed to be within its bounds once it is met, unless it was defined. A
  /// divisor below 1 counts as 1, as it does in a kernel.
  std::string term(const Index& index);
  std::string formula(const Predicate& predicate);
  /// That two indices, or two predicates, are the same.
  std::string same(const Expression& left, const Expression& right);
  std::string within_bounds(const Index& variable);
  std::string divisors_are_positive(const Expression& expression);

  /// Before the variable is met.
  void define(const Index& variable, const Index& value);
  void assume(const std::string& formula) { problem_.script += smt::assertion(formula); }

  /// Adds that quotients by one divisor are equal if their numerators are, which Z3 is slow to see.
  void relate_quotients();

  Verdict prove(const std::string& claim, Solver& solver) const;

 private:
  std::string atom(const Index& atom);
  std::string declare(const Index& atom);

  Problem problem_;
  std::vector<Index> quotients_;
  absl::flat_hash_map<Index, std::string, std::hash<Index>> symbols_;
};

}  // namespace quorem::symbolic
