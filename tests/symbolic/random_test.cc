// Each repetition goes on to fresh seeds: `--gtest_repeat=100` checks 100 times as many cases.

#include <gtest/gtest.h>

#include "quorem/symbolic/formula.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/bounds/divisors.h"
#include "symbolic/rules/rule.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

constexpr int kCases = 1000;

std::string describe(uint64_t seed, const RandomProblem& problem) {
  std::string text = "seed " + std::to_string(seed) + " where " + problem.facts;
  for (const Index& x : problem.variables.list()) {
    text += ", " + to_string(x.lower()) + " <= " + x.name() + " <= " + to_string(x.upper());
  }
  return text;
}

/// Where the steps that were heard lead from `start`.
Expression replayed(const Recorder& recorder, Expression start) {
  for (const Derivation& derivation : recorder.derivations) {
    for (const Rewrite& step : derivation.steps) {
      start = replay(step, start);
      EXPECT_TRUE(start == step.result) << step.rule;
      EXPECT_NO_THROW(find_rule(step.rule));
    }
  }
  return start;
}

/// Every other problem is piecewise.
RandomProblem problem_for(uint64_t seed) {
  return seed % 2 == 0 ? random_problem(seed / 2) : random_piecewise_problem(seed / 2);
}

/// Simplifies with and without a listener, and replays what it heard.
template <typename Value>
Value simplify_and_replay(const Value& start, const Predicate& facts) {
  const Value result = simplify(start, facts);
  EXPECT_EQ(simplify(result, facts), result) << "simplifying twice changed " << start;
  Recorder recorder;
  EXPECT_EQ(simplify(start, facts), result) << "listening changed " << start;
  EXPECT_EQ(std::get<Value>(replayed(recorder, start)), result) << "replaying " << start;
  return result;
}

TEST(RandomTest, IndicesAgreeWithEnumeration) {
  static uint64_t seed = 0;
  for (const uint64_t end = seed + kCases; seed < end && !HasFailure(); ++seed) {
    const RandomProblem problem = problem_for(seed);
    SCOPED_TRACE(problem.index + ": " + describe(seed, problem));
    const Index index = problem.variables.index(problem.index);
    const Predicate facts = problem.variables.predicate(problem.facts);
    const Index result = simplify_and_replay(index, facts);
    const Interval range = bounds(index, facts);
    const Syntax written = parse_syntax(problem.index);
    const Syntax assumed = parse_syntax(problem.facts);
    const Syntax simplified = parse_syntax(to_string(result));
    int wrong = 0;
    for_each_point(problem.variables.list(), [&](const Point& point) {
      if (value_at(assumed, point) == 0) return;
      const int64_t truth = value_at(written, point);
      if (value_at(simplified, point) != truth || truth < range.lower || truth > range.upper)
        ++wrong;
    });
    EXPECT_EQ(wrong, 0) << result << " in " << range;
    EXPECT_LE(complexity(result).divisions, complexity(index).divisions) << result;
  }
}

TEST(RandomTest, PredicatesAgreeWithEnumeration) {
  static uint64_t seed = 0;
  for (const uint64_t end = seed + kCases; seed < end && !HasFailure(); ++seed) {
    const RandomProblem problem = problem_for(seed);
    SCOPED_TRACE(problem.predicate + ": " + describe(seed, problem));
    const Predicate result = simplify_and_replay(problem.variables.predicate(problem.predicate),
                                                 problem.variables.predicate(problem.facts));
    const Syntax written = parse_syntax(problem.predicate);
    const Syntax assumed = parse_syntax(problem.facts);
    const Syntax simplified = parse_syntax(to_string(result));
    int wrong = 0;
    for_each_point(problem.variables.list(), [&](const Point& point) {
      if (value_at(assumed, point) != 0 &&
          value_at(simplified, point) != value_at(written, point)) {
        ++wrong;
      }
    });
    EXPECT_EQ(wrong, 0) << result;
  }
}

TEST(RandomTest, AFormulaIsNeverLargerThanItsInputAndAgreesWithEnumeration) {
  static uint64_t seed = 0;
  for (const uint64_t end = seed + kCases / 8; seed < end && !HasFailure(); ++seed) {
    const RandomProblem problem = problem_for(seed);
    const Predicate facts = problem.variables.predicate(problem.facts);
    for (const std::string& text : {problem.index, problem.predicate}) {
      SCOPED_TRACE(text + ": " + describe(seed, problem));
      const Formula input = Formula::parse(text, problem.variables.list());
      const Recorder recorder;
      const Formula result = simplify(input, facts);
      EXPECT_TRUE(with_signed_divisors(replayed(recorder, input.value())) == result.value());
      // The text is measured, by reading it again.
      const std::string shown = to_string(result);
      const Complexity cost = complexity(Formula::parse(shown));
      EXPECT_LE(cost.divisions, complexity(input).divisions) << shown;
      EXPECT_LE(cost.operators, complexity(input).operators) << shown;
      const Syntax written = parse_syntax(text);
      const Syntax assumed = parse_syntax(problem.facts);
      const Syntax simplified = parse_syntax(shown);
      int wrong = 0;
      for_each_point(problem.variables.list(), [&](const Point& point) {
        if (value_at(assumed, point) == 0) return;
        wrong += value_at(simplified, point) != value_at(written, point) ? 1 : 0;
      });
      EXPECT_EQ(wrong, 0) << shown;
    }
  }
}

TEST(RandomTest, ChainsAgreeWithMovingAnArray) {
  static uint64_t seed = 0;
  for (const uint64_t end = seed + kCases; seed < end && !HasFailure(); ++seed) {
    const Chain chain = random_chain(seed);
    SCOPED_TRACE("seed " + std::to_string(seed) + ": " + to_string(chain));
    const IndexMap map(chain.source, chain.movements);
    EXPECT_EQ(addresses_of(map), addresses_of(chain)) << map.index() << " where " << map.valid();
    EXPECT_EQ(simplify(map.valid()), map.valid());
    EXPECT_EQ(simplify(map.index(), map.valid()), map.index());
  }
}

TEST(RandomTest, RoundTripsLeaveNoDivisionOrMask) {
  static uint64_t seed = 0;
  for (const uint64_t end = seed + kCases; seed < end; ++seed) {
    const Chain chain = random_round_trip(seed);
    const IndexMap map(chain.source, chain.movements);
    EXPECT_EQ(map.index(), simplify(flatten(map.coordinates(), map.shape()))) << to_string(chain);
    EXPECT_EQ(map.valid(), Predicate()) << to_string(chain);
  }
}

}  // namespace
}  // namespace quorem::symbolic
