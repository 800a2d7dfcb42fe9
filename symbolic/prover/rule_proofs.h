#pragma once

#include "symbolic/prover/solver.h"
#include "symbolic/rules/rule.h"

namespace quorem::symbolic {

/// Proves that `after` is defined and equals `before`: for all integers if the solver can, and
/// otherwise for each small value of the letters that multiply or divide.
RuleProof prove_rule(const Rule& rule, Solver& solver);

/// The second way alone.
RuleProof prove_rule_for_small_constants(const Rule& rule, Solver& solver);

}  // namespace quorem::symbolic
