#pragma once

#include <string>
#include <utility>
#include <vector>

#include "quorem/symbolic/prove.h"

namespace quorem::symbolic {

/// A search for integers that satisfy some assertions, in SMT-LIB.
struct Problem {
  /// Declarations and assertions.
  std::string script;
  /// The names to report in a counterexample, each with its symbol in the script. A user's names
  /// are never part of the script.
  std::vector<std::pair<std::string, std::string>> shown;
  /// Whether it multiplies unknowns, for which other methods are tried as well.
  bool nonlinear = false;
};

/// Z3, with a time limit for each problem.
class Solver {
 public:
  /// Throws ProverError if Z3 is not installed.
  explicit Solver(Timeout timeout);

  /// Proven if the assertions cannot all hold.
  Verdict refute(const Problem& problem) const;

 private:
  Timeout timeout_;
};

}  // namespace quorem::symbolic
