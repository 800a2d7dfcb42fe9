#include <gmock/gmock.h>

#include "quorem/symbolic/prove.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/node.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

TEST(ProveEqualTest, UsesBoundsAndFacts) {
  const Variables v{"i 0 99", "j 0 7"};
  const Index quotient = v.index("(4*i + j) // 4");
  EXPECT_EQ(to_string(prove_equal(quotient, v.index("i"), v.predicate("j < 4"))), "proven");
  EXPECT_EQ(to_string(prove_equal(quotient, v.index("i"), v.predicate("j < 5 and i == 9"))),
            "false at i = 9, j = 4");
  EXPECT_EQ(to_string(prove_equal(v.predicate("i // 3 < 2"), v.predicate("i < 6"))), "proven");
  EXPECT_EQ(to_string(prove_equal(v.predicate("i // 3 < 2"), v.predicate("i < 5"))),
            "false at i = 5");
  EXPECT_THROW(prove_equal(quotient, Predicate()), std::invalid_argument);
}

TEST(ProveEqualTest, ANameIsNeverPartOfTheScript) {
  const Index x = Index::variable("x) (assert false", -3, -3);
  EXPECT_EQ(to_string(prove_equal(x, Index(0))), "false at x) (assert false = -3");
}

TEST(VerifierTest, ProvesEveryStepOfRandomChains) {
  const Verifier verifier;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Chain chain = random_chain(seed);
    IndexMap(chain.source, chain.movements);
  }
  EXPECT_GT(verifier.proven(), 200);
  EXPECT_THAT(verifier.unchecked(), IsEmpty());
}

TEST(VerifierTest, AConditionThatMergesWithAnotherIsNotDroppedByIt) {
  for (const uint64_t seed : {17329, 24475, 29548}) {
    const RandomProblem problem = random_problem(seed);
    const Verifier verifier(Timeout(200));
    EXPECT_NO_THROW(simplify(problem.variables.predicate(problem.predicate),
                             problem.variables.predicate(problem.facts)));
  }
}

TEST(VerifierTest, CatchesAFaultPlantedInTheBounds) {
  const Variables v{"planted 0 40"};
  const Index digit = v.index("planted % 5");
  ASSERT_EQ(bounds(digit), (Interval{0, 4}));
  IndexNode::of(digit)->upper = 3;
  const Verifier verifier;
  EXPECT_THAT([&] { simplify(floor_divide(digit, 4), v.predicate("True")); },
              ThrowsMessage<ProofError>(
                  AllOf(HasSubstr("rule constant-quotient rewrote planted % 5 // 4 as 0"),
                        ::testing::ContainsRegex("false at planted = [0-9]*[49]$"))));
}

TEST(VerifierTest, CatchesAFaultInPuttingThePartBack) {
  const Variables v{"i 0 9", "j 0 3"};
  Recorder recorder;
  simplify(v.index("i + j // 4"));
  Derivation derivation = recorder.derivations.at(0);
  derivation.steps.at(0).result = v.index("i + 1");
  Verifier verifier;
  EXPECT_THROW(verifier.on_derivation(derivation), ProofError);
}

TEST(VerifierTest, CatchesAFactThatWasNotGiven) {
  const Variables v{"i 0 9"};
  Recorder recorder;
  simplify(v.index("i // 4"), v.predicate("i < 4"));
  Derivation derivation = recorder.derivations.at(0);
  derivation.facts = {};
  Verifier verifier;
  EXPECT_THROW(verifier.on_derivation(derivation), ProofError);
}

TEST(VerifierTest, CatchesWrongRangeSteps) {
  const Variables v{"i 0 11", "a 0 2", "b 0 3", "short 0 1", "long 0 3"};
  const auto split = [&](const std::string& outer, const std::string& address) {
    return RangeStep{"split-loop",
                     {{v.index("i")}, {{v.index("i // 4"), {}}}, {}},
                     {{v.index(outer), v.index("b")}, {{v.index(address), {}}}, {}},
                     {{v.index("i"), v.index("4*" + outer + " + b")}},
                     {{v.index(outer), v.index("i // 4")}, {v.index("b"), v.index("i % 4")}}};
  };
  Verifier verifier;
  verifier.on_range_step(split("a", "a"));
  EXPECT_EQ(verifier.proven(), 1);
  EXPECT_THAT([&] { verifier.on_range_step(split("a", "b")); },
              ThrowsMessage<ProofError>(HasSubstr("step split-loop changed the loops (i < 12)")));
  EXPECT_THROW(verifier.on_range_step(split("short", "short")), ProofError);
  EXPECT_THROW(verifier.on_range_step(split("long", "long")), ProofError);

  const Access padded{0, v.predicate("i >= 1")};
  const RangeStep removal{
      "remove-loop", {{v.index("i")}, {padded}, {}}, {{}, {{0, {}}}, {}}, {{v.index("i"), 0}}, {}};
  EXPECT_THAT([&] { verifier.on_range_step(removal); },
              ThrowsMessage<ProofError>(HasSubstr("false at i = 0")));
}

TEST(VerifierTest, ReportsATimeoutAsUnchecked) {
  const Predicate cubes = parse_predicate("x*x*x + y*y*y == z*z*z and x > 0 and y > 0");
  Verifier verifier(Timeout(50));
  verifier.on_derivation({cubes,
                          {},
                          {{.rule = "always-false",
                            .before = cubes,
                            .after = Predicate::never(),
                            .result = Predicate::never()}}});
  EXPECT_EQ(verifier.proven(), 0);
  EXPECT_THAT(verifier.unchecked(), ElementsAre(HasSubstr("rule always-false")));
}

}  // namespace
}  // namespace quorem::symbolic
