#include "quorem/symbolic/simplify.h"

#include <gmock/gmock.h>

#include <set>

#include "quorem/symbolic/formula.h"
#include "quorem/symbolic/prove.h"
#include "symbolic/rules/rule.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

struct Example {
  std::vector<std::string> variables;
  std::string input;
  std::string output;
  std::string facts = "True";
};

const std::vector<Example>& examples() {
  static const std::vector<Example> all = {
      // Digits.
      {{"i 0 9", "j 0 3"}, "(4*i + j) // 4", "i"},
      {{"i 0 9", "j 0 3"}, "(4*i + j) % 4", "j"},
      {{"i 0 9", "j 0 4"}, "(4*i + j) // 4", "i + j // 4"},
      {{"i 0 0", "j 0 4"}, "7*i + j", "j"},
      {{"v 0 9"}, "(16*v + 3) // 32", "v // 2"},
      {{"v 0 9"}, "(16*v + 19) // 32", "(v + 1) // 2"},
      {{"v 0 9"}, "(16*v + 5) % 32 - (16*v + 3) % 32", "2"},
      {{"i 0 9", "j 0 5"}, "(2*i + j // 2) // 3 + i", "(10*i + j) // 6"},
      {{"i 0 9", "j 0 3"}, "(2*i + j // 2) % 3*2 + j % 2", "(4*i + j) % 6"},
      {{"i 0 99"}, "i // 4 % 3*4 + i % 4", "i % 12"},
      {{"i 0 9", "j 0 19"}, "(4*i + j % 4) // 16", "i // 4"},
      {{"i 0 9", "j 0 19"}, "(4*i + 3*(j % 2)) // 8", "i // 2"},
      {{"i 0 63"}, "(i + 8) // 16 + i // 16 - i // 8", "0"},
      {{"i 0 9", "j 0 19"}, "(7*i + j % 4) // 7", "i"},
      {{"t 0 1"}, "(3*t + 1) // 4", "t"},
      // Negative terms.
      {{"i 0 11"}, "2 - (11 - i) // 4", "i // 4"},
      {{"i -8 -5"}, "i // 4", "-2"},
      {{"i 0 9", "j 0 29"}, "(i - j // 3) // 5", "(3*i - j + 2) // 15"},
      // Symbolic sizes.
      {{"n 1 4", "m 1 5", "i 0 n - 1", "j 0 m - 1"}, "(m*i + j) // m", "i"},
      {{"n 1 4", "m 1 5", "i 0 n - 1", "j 0 m - 1"}, "(m*i + j) % m", "j"},
      {{"n 1 4", "m 1 5", "i 0 n - 1", "j 0 m - 1"}, "(m*i + j) // (n*m)", "0"},
      {{"n 1 4", "m 1 5", "i 0 19", "j 0 m - 1"}, "(m*i + j) // (n*m)", "i // n"},
      {{"n 1 4", "i 0 19", "j 0 3"}, "(4*i + j) // (4*n)", "i // n"},
      {{"n 1 4", "i 0 5", "j 0 n"}, "((n + 1)*i + j) // (n + 1)", "i"},
      {{"n 1 4", "i 0 5", "j 0 n - 1"}, "(n*i + n - 1 - j) % n", "n - j - 1"},
      {{"n 1 4", "m 1 5", "x 0 n*m - 1"}, "x // m % n", "x // m"},
      {{"n 1 4", "m 1 5", "x 0 n*m - 1"}, "(x % m*n + x // m) // n", "x % m"},
      {{"n 1 4", "m 1 5", "x 0 n*m - 1"}, "(x % m*n + x // m) % n", "x // m"},
      {{"n 1 4", "x 0 39"}, "x % n // n", "0"},
      {{"n 1 4", "x 0 39"}, "x // n // 3", "x // (3*n)"},
      // Tiles.
      {{"n 1 40", "t 0 (n + 7) // 8 - 1", "i 0 min(8, n - 8*t) - 1"}, "8*t + i < n", "True"},
      {{"n 1 40", "t 0 (n + 7) // 8 - 1", "i 0 min(8, n - 8*t) - 1"}, "(8*t + i) // 8", "t"},
      {{"n 1 40", "t 0 n // 8 - 1"}, "min(8, n - 8*t)", "8"},
      {{"n 1 40", "t 0 4"}, "min(8, n - 8*t)", "n - 8*t", "n < 8*t + 8"},
      {{"i 0 9"}, "max(i - 3, 0)", "i - 3", "i >= 3"},
      {{"i 0 9", "n 0 20"}, "i < min(n, 10)", "i < n"},
      {{"i 0 9", "n 0 20"}, "i >= max(n - 4, -1)", "i - n >= -4"},
      // Minima, maxima and selects.
      {{"a 0 9", "b 0 9", "c 0 9"}, "min(min(c, 7), min(b, a))", "min(a, b, c, 7)"},
      {{"a 0 9", "b 0 9", "c 0 9"}, "max(4*a + c, 4*b + c + 8)", "4*max(a, b + 2) + c"},
      {{"a 0 9", "b 0 9"}, "min(-a, -b)", "-max(a, b)"},
      {{"a 0 9", "b 0 9", "c 0 9"}, "max(min(max(a, b), c) - 1, b)", "max(min(a, c) - 1, b)"},
      {{"a 0 9", "b 0 9"}, "a if a < 10 else b", "a"},
      {{"a 0 9", "b 0 9"}, "a if a > 9 else b", "b"},
      {{"a 0 9", "b 0 9"}, "a + 2 if b < 4 else a + 5", "a + (2 if b < 4 else 5)"},
      {{"a 0 9", "b 0 9"}, "a < b or a >= b", "True"},
      // Divisors of either sign.
      {{"x 0 9", "d -4 4"}, "(d*x + 1) // d", "x", "d >= 2"},
      {{"x 0 9", "d -4 4"}, "(d*x + 1) // d", "x - 1", "d <= -1"},
      {{"x 0 9", "d -4 4"}, "(d*x + 1) // d", "x + 1 // d", "d != 0"},
      // Facts.
      {{"i 0 8"}, "i % 3", "i - 3", "i // 3 == 1"},
      {{"i 0 29"}, "5*(i % 3) + i // 3", "i // 3", "i % 3 == 0"},
      {{"i 0 9", "j 0 9", "k 0 9"}, "i < k", "True", "i < j and j < k"},
      {{"i 0 9", "j 0 9"}, "j <= i", "False", "i < j"},
      {{"i 0 9", "j 0 9"}, "(i + j) // 8", "1", "8 <= i + j < 16"},
      // Masks.
      {{"i 0 8"}, "0 <= i < 9", "True"},
      {{"i 0 8"}, "i // 3 == 1", "3 <= i < 6"},
      {{"i 0 5", "j 0 2"}, "-14 <= -3*i - j < -2", "1 <= i < 5"},
      {{"i 0 99"}, "i // 4 % 3 < 2", "i % 12 < 8"},
      {{"i 0 99"}, "i % 4 >= 1 and i % 2 >= 1", "i % 2 >= 1"},
      {{"i 0 99"}, "i % 4 == 0 and i % 2 == 1", "False"},
      {{"i 0 4", "j 0 4"}, "(5*i + j) % 6 == 0", "i == j"},
      {{"n 1 4", "i 0 5", "j 0 n - 1"}, "n*i + j >= 2*n", "i >= 2"},
      {{"n 1 4", "x 0 39"}, "x // n < 3", "x < 3*n"},
  };
  return all;
}

/// For the search, which starts from the text.
const std::vector<Example>& formula_examples() {
  const std::vector<std::string> abc = {"a -9 9", "b -9 9", "c -9 9"};
  static const std::vector<Example> all = {
      {{"a 0 999"}, "a % 64 % 5", "a % 64 % 5"},
      {{"a 0 999", "b 0 3"}, "a % 64 % 5 + (4*a + b) % 4", "b + a % 64 % 5"},
      {{"a 0 99"}, "(a // 7 + 1) // 2 + 3", "(a + 49) // 14"},
      {{"a 0 99"}, "a // 3 == 1", "a // 3 == 1"},
      {{"a 0 99"}, "(a + 1) // 4", "a // 4", "a % 2 == 0"},
      {{"a 0 99"}, "a % 4 == 1 and a % 6 == 3", "a % 12 == 9"},
      {{"a 0 99"}, "(a + 5) % 7 != 2", "a % 7 != 4"},
      {{"a 0 99", "n 1 5", "m 1 4"}, "a % n + a // n % m*n", "a % (m*n)"},
      {abc, "a*b + a*c + b + c", "(a + 1)*(b + c)"},
      {abc, "min(a // 3 + 1, b // 3)", "min(a + 3, b) // 3"},
      {abc, "min(a + b, c + 1) - b", "min(a, c - b + 1)"},
      {abc, "max(min(a, c), min(b, c))", "min(max(a, b), c)"},
      {abc, "max(a, b) + min(b, a) - a", "b"},
      {abc, "min(2*a + 6, b) - min(2*a, b - 1)", "max(min(b - 2*a, 6), 1)"},
      {abc, "max(min(a, 4), -2) == 1", "a == 1"},
      {abc, "a < c and b < c", "max(a, b) < c"},
      {abc, "a < 2 or (b < c and a >= 2)", "a < 2 or b < c"},
      {abc, "b if a < b else a", "max(a, b)"},
      {abc, "(1 if a < b else 4) + (c if a < b else 2)", "c + 1 if a < b else 6"},
      // The test of a divisor stays, and stays first.
      {abc, "a // b if b != 0 else 0", "a // b if b != 0 else 0"},
      {abc, "b != 0 and a // b >= 2", "b != 0 and a // b >= 2"},
  };
  return all;
}

Variables declare(const Example& example) {
  Variables declared;
  for (const std::string& declaration : example.variables) declared.declare(declaration);
  return declared;
}

std::string simplified(const Example& example, const std::string& text) {
  const Variables v = declare(example);
  return std::visit(
      [&](const auto& x) { return to_string(simplify(x, v.predicate(example.facts))); },
      parse(text, v.list()));
}

std::string shortest(const Example& example, const std::string& text) {
  const Variables v = declare(example);
  return to_string(simplify(Formula::parse(text, v.list()), v.predicate(example.facts)));
}

void check_examples(const std::vector<Example>& all, decltype(simplified)& simplest) {
  for (const Example& example : all) {
    SCOPED_TRACE(example.input);
    EXPECT_EQ(simplest(example, example.input), example.output);
    EXPECT_EQ(simplest(example, example.output), example.output);
    const Syntax input = parse_syntax(example.input);
    const Syntax output = parse_syntax(example.output);
    const Syntax facts = parse_syntax(example.facts);
    for_each_point(declare(example).list(), [&](const Point& point) {
      if (value_at(facts, point) == 0) return;
      ASSERT_EQ(value_at(input, point), value_at(output, point));
    });
  }
}

TEST(SimplifyTest, GivesTheExpectedTextWhichIsRightEverywhere) {
  check_examples(examples(), simplified);
}

TEST(SimplifyTest, TheSearchFindsTheShortestText) { check_examples(formula_examples(), shortest); }

TEST(SimplifyTest, EveryStepOfTheSearchIsProven) {
  const Verifier verifier(Timeout(20000));
  for (const Example& example : formula_examples()) shortest(example, example.input);
  EXPECT_GT(verifier.proven(), 20);
  EXPECT_THAT(verifier.unchecked(), ElementsAre());
}

TEST(SimplifyTest, AnyNestOfOneChainHasOneNormalForm) {
  const Variables v{"a 0 99", "b 0 99", "c 0 99"};
  Random random(1);
  for (int count = 0; count < 50; ++count) {
    std::vector<Index> parts = {v.index("a"), v.index("b + 1"), v.index("c // 2"),       40,
                                50,           v.index("a + 3"), v.index("max(b, c) - 7")};
    while (parts.size() > 1) {
      random.shuffle(parts);
      parts[0] = minimum(parts[0], parts.back());
      parts.pop_back();
    }
    EXPECT_EQ(to_string(simplify(parts[0])), "min(a, b + 1, c // 2, max(b, c) - 7, 40)");
  }
}

TEST(SimplifyTest, EveryRuleHasAnExample) {
  Recorder recorder;
  for (const Example& example : formula_examples()) shortest(example, example.input);
  for (const Example& example : examples()) simplified(example, example.input);
  std::set<std::string_view> used;
  for (const Derivation& derivation : recorder.derivations) {
    for (const Rewrite& step : derivation.steps) used.insert(step.rule);
  }
  for (const Rule& rule : rules()) EXPECT_TRUE(used.contains(rule.text.name)) << rule.text.name;
}

TEST(SimplifyTest, AWrongProposalIsRefused) {
  const Variables v{"i 0 9", "j 0 4"};
  const Index subject = v.index("(4*i + j) // 4");
  BoundsContext domain;
  Attempt attempt(find_rule("exact-quotient"), subject, domain, nullptr);
  EXPECT_FALSE(attempt({.c = 4, .q = v.index("i"), .r = v.index("j")})) << "the guard fails";
  EXPECT_FALSE(attempt({.c = 4, .q = v.index("i"), .r = 0})) << "the split is of another sum";
}

TEST(SimplifyTest, ValuesNearTheLimitStayRight) {
  const Variables v{"i 0 4611686018427387904", "j 0 3",
                    "k -9223372036854775807 9223372036854775807"};
  EXPECT_EQ(simplify(v.index("(i + j // 3) // 5")), v.index("(i + j // 3) // 5"));
  EXPECT_EQ(simplify(v.index("(4*k + j) // 4")), v.index("k"));
  EXPECT_EQ(bounds(v.index("4*i")), (Interval{0, INT64_MAX}));
  EXPECT_EQ(bounds(v.index("k // 2")), (Interval{INT64_MIN, INT64_MAX}));
  EXPECT_EQ(bounds(v.index("k % 7")), (Interval{0, 6}));
}

TEST(BoundsTest, AreTightWhereIntervalsAreNot) {
  const Variables v{"n 1 4096", "t 0 (n + 255) // 256 - 1", "i 0 min(256, n - 256*t) - 1",
                    "x 0 119", "y 0 9"};
  EXPECT_EQ(bounds(v.index("x % 4")), (Interval{0, 3}));
  EXPECT_EQ(bounds(v.index("x % 4 + 40*(x // 4 % 3) + 4*(x // 12)")), (Interval{0, 119}));
  EXPECT_EQ(bounds(v.index("n - 256*t - i")), (Interval{1, 4096}));
  EXPECT_EQ(bounds(v.index("x % n - n")).upper, -1);
  EXPECT_EQ(bounds(v.index("x - y"), v.predicate("y <= x < 20")), (Interval{0, 19}));
  EXPECT_EQ(bounds(v.index("x"), v.predicate("x // 10 == 3")), (Interval{30, 39}));
  EXPECT_EQ(bounds(v.index("2*x + 2*y"), v.predicate("2*x + 2*y <= 7")), (Interval{0, 6}));
}

TEST(TraceTest, RecordsTheRuleItsBindingsAndItsEvidence) {
  const Variables v{"i 0 9", "j 0 7"};
  Recorder outer;
  {
    Recorder inner;
    simplify(v.index("i + j // 4"), v.predicate("j >= 4"));
    simplify(v.index("i + j // 4"));
    EXPECT_EQ(inner.derivations.size(), 1);
  }
  ASSERT_EQ(outer.derivations.size(), 1);
  ASSERT_EQ(outer.derivations[0].steps.size(), 1);
  const Rewrite& step = outer.derivations[0].steps[0];
  EXPECT_EQ(step.rule, "constant-quotient");
  EXPECT_EQ(std::get<Index>(step.before), v.index("j // 4"));
  EXPECT_EQ(std::get<Index>(step.after), 1);
  EXPECT_EQ(std::get<Index>(step.result), v.index("i + 1"));
  EXPECT_THAT(step.bindings, ElementsAre(Pair('c', 4), Pair('k', 1), Pair('x', v.index("j"))));
  EXPECT_THAT(step.evidence, ElementsAre(Pair(v.index("j"), Interval{4, 7})));
  EXPECT_EQ(step.facts, v.predicate("j >= 4"));
}

}  // namespace
}  // namespace quorem::symbolic
