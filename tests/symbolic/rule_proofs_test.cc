#include "symbolic/prover/rule_proofs.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using Status = Verdict::Status;
using Form = Syntax::Form;

/// The small domain finds a counterexample without the chance of a timeout.
bool is_refuted(const Rule& rule, Solver& solver) {
  const Verdict verdict = prove_rule_for_small_constants(rule, solver).verdict;
  return verdict.status == Status::Refuted && verdict.counterexample.size() == rule.letters.size();
}

void collect(Syntax& syntax, const std::set<Form>& forms, std::vector<Syntax*>& found) {
  if (forms.contains(syntax.form)) found.push_back(&syntax);
  for (Syntax& operand : syntax.operands) collect(operand, forms, found);
}

std::vector<Syntax*> parts_of(Syntax& syntax, const std::set<Form>& forms) {
  std::vector<Syntax*> found;
  collect(syntax, forms, found);
  return found;
}

int64_t count_uses(Rule& rule, const std::string& letter) {
  int64_t count = 0;
  for (Syntax* part : {&rule.before, &rule.after, &rule.guard}) {
    count += std::ranges::count(parts_of(*part, {Form::Name}), letter, &Syntax::name);
  }
  return count;
}

std::vector<Rule> rules_and_duals() {
  std::vector<Rule> all(rules().begin(), rules().end());
  for (const Rule& rule : rules()) {
    if (rule.dual != nullptr) all.push_back(*rule.dual);
  }
  return all;
}

Syntax plus(const Syntax& syntax, int64_t amount) {
  return {.form = Form::Sum, .operands = {syntax, {.number = amount}}};
}

TEST(RuleProofsTest, EveryRuleHoldsForAllIntegers) {
  const std::vector<RuleProof> proofs = prove_rules();
  ASSERT_EQ(proofs.size(), rules().size());
  for (const RuleProof& proof : proofs) {
    EXPECT_EQ(to_string(proof.verdict), "proven") << proof.name;
    EXPECT_EQ(proof.domain, "all integers") << proof.name;
  }
}

TEST(RuleProofsTest, DroppingOrLooseningAnyPartOfAGuardIsRefuted) {
  Solver solver(kDefaultTimeout);
  int mutants = 0;
  for (Rule rule : rules_and_duals()) {
    for (Syntax* comparison : parts_of(rule.guard, {Form::Less, Form::LessEqual})) {
      const Syntax original = *comparison;
      comparison->operands[1] = plus(original.operands[1], 1);
      EXPECT_TRUE(is_refuted(rule, solver)) << rule.text.name << " loosened";
      *comparison = {.form = Form::All};
      EXPECT_TRUE(is_refuted(rule, solver)) << rule.text.name << " dropped";
      *comparison = original;
      mutants += 2;
    }
  }
  EXPECT_GE(mutants, 40);
}

TEST(RuleProofsTest, ShiftingAnyConstantOrLetterIsRefuted) {
  Solver solver(kDefaultTimeout);
  for (Rule rule : rules_and_duals()) {
    for (Syntax* side : {&rule.before, &rule.after}) {
      for (Syntax* leaf : parts_of(*side, {Form::Number, Form::Name})) {
        // A letter that the rule uses once stands for anything, so shifting it gives the same rule.
        if (leaf->form == Form::Name && count_uses(rule, leaf->name) == 1) continue;
        const Syntax original = *leaf;
        // One direction may only weaken the claim, as in `x + 1 >= 0` given `0 <= x`.
        bool refuted = false;
        for (const int64_t amount : {1, -1}) {
          *leaf = plus(original, amount);
          refuted = refuted || is_refuted(rule, solver);
        }
        *leaf = original;
        EXPECT_TRUE(refuted) << rule.text.name << " at column " << original.position + 1;
      }
    }
  }
}

TEST(RuleProofsTest, AWrongRuleGetsACounterexampleThatIsOne) {
  const Rule rule({.name = "distribute", .before = "(x + y) // c", .after = "x // c + y // c"});
  Solver solver(kDefaultTimeout);
  const Verdict verdict = prove_rule(rule, solver).verdict;
  ASSERT_EQ(verdict.status, Status::Refuted);
  Point point;
  for (const auto& [name, value] : verdict.counterexample) point[name] = std::stoll(value);
  EXPECT_NE(value_at(rule.before, point), value_at(rule.after, point));
}

TEST(RuleProofsTest, ARuleMustNotDivideByWhatMayBeNegative) {
  const Rule rule({.name = "cancel", .before = "0*(x // (a*b))", .after = "0*(x // b)"});
  Solver solver(kDefaultTimeout);
  EXPECT_TRUE(is_refuted(rule, solver));
}

TEST(RuleProofsTest, AProofOverSmallConstantsStatesThem) {
  Solver solver(kDefaultTimeout);
  const RuleProof proof = prove_rule_for_small_constants(find_rule("unnest"), solver);
  EXPECT_EQ(proof.verdict.status, Status::Proven);
  EXPECT_EQ(proof.domain, "all integers with -2 <= a <= 8 and -2 <= b <= 8");
}

TEST(RuleProofsTest, WhatZ3CannotDecideIsNotProven) {
  // True, by Fermat's theorem for cubes.
  const Rule rule({.name = "cubes",
                   .before = "x*x*x + y*y*y == k*k*k",
                   .after = "False",
                   .guard = "0 < x and 0 < y"});
  Solver solver(Timeout(100));
  EXPECT_EQ(prove_rule(rule, solver).verdict.status, Status::Unknown);
}

}  // namespace
}  // namespace quorem::symbolic
