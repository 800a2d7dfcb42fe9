#include <gmock/gmock.h>

#include "quorem/symbolic/formula.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string reprinted(const std::string& text) {
  return std::visit([](const auto& x) { return to_string(x); }, parse(text));
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) all += text;
  return all;
}

TEST(PrintTest, WritesAsAPersonWould) {
  for (const char* text : {"12*i0 + 4*i1 + i2 % 4",
                           "3 - i",
                           "-i",
                           "-2*i - 1",
                           "-(i // 3)",
                           "8*(i + k) + j - 9",
                           "i // 4 % 3",
                           "3*(i % 4) + i // 4",
                           "2*((2*i + j // 2) % 3) + j % 2",
                           "i*n + j",
                           "x % (n + 1)",
                           "m*(x % n) + x // n",
                           "min(n - 8*t, 8)",
                           "1 <= i < 5 and j % 2 == 0",
                           "i < n",
                           "i == j",
                           "i != j",
                           "i < 3 or j >= 5",
                           "(i >= 2 and j < 4) or k == 7",
                           "i + 1 if i < j else 2*j",
                           "min(i, j, 8)",
                           "i // -3",
                           "k*(i - j)",
                           "i >= -3",
                           "True",
                           "False",
                           "größe + 1",
                           "-9223372036854775807"}) {
    EXPECT_EQ(reprinted(text), text);
  }
}

TEST(PrintTest, AnAddressSharesDivisionsWithItsValidity) {
  const Index index = parse_index("i // 9 + 5*(i // 3)");
  EXPECT_EQ(to_string(index), "5*(i // 3) + i // 9");
  EXPECT_EQ(to_string(index, parse_predicate("i // 3 - 3*(i // 9) < 2")),
            "5*(i // 3) + i // 3 // 3");
}

TEST(PrintTest, TextThatIsNotSimplifiedKeepsItsValue) {
  for (uint64_t seed = 0; seed < 400; ++seed) {
    const RandomProblem problem =
        seed < 200 ? random_problem(seed) : random_piecewise_problem(seed);
    for (const std::string& text : {problem.index, problem.predicate}) {
      const Syntax written = parse_syntax(text);
      const Syntax printed = parse_syntax(reprinted(text));
      for_each_point(problem.variables.list(), [&](const Point& point) {
        ASSERT_EQ(value_at(printed, point), value_at(written, point)) << text;
      });
    }
  }
}

TEST(FormulaTest, KeepsTheTextAndIsWalkedAsItIsWritten) {
  const Variables v{"i 0 9"};
  const Formula formula = Formula::parse("(i + i) % 4 if not i > 2 else -1", v.list());
  EXPECT_EQ(to_string(formula), "(i + i) % 4 if not i > 2 else -1");
  EXPECT_EQ(complexity(formula), (Complexity{1, 5}));
  ASSERT_EQ(formula.op(), Formula::Operator::Select);
  const std::vector<Formula> parts = formula.operands();
  EXPECT_EQ(parts[0].op(), Formula::Operator::Remainder);
  EXPECT_EQ(std::get<Index>(parts[0].operands()[0].value()), v.index("2*i"));
  EXPECT_EQ(std::get<Predicate>(parts[1].value()), v.predicate("i <= 2"));
  EXPECT_EQ(parts[2].op(), Formula::Operator::Constant);
  EXPECT_EQ(std::get<Index>(substitute(formula, {{v.index("i"), 1}})), 2);
}

TEST(FormulaTest, CRoundsDownOnlyWhereItMustAndAFunctionStaysShort) {
  const Variables v{"i 0 9", "x -9 9"};
  EXPECT_EQ(to_c(Formula::parse("i // 4 + x // 4", v.list())), "i / 4 + (x / 4 - (x % 4 < 0))");
  EXPECT_EQ(to_c(Formula::parse("x % 4", v.list()), v.predicate("x >= 0")), "x % 4");
  const Formula nested = Formula::parse(repeated("min(x + ", 40) + "i" + repeated(", 7)", 40));
  EXPECT_THROW(to_c(nested), std::length_error);
  EXPECT_LT(to_c_function(nested, "f").size(), 4000);
  EXPECT_THROW(to_c(Formula::parse("long + 1")), std::invalid_argument);
  EXPECT_THROW(to_c_function(nested, "f() {} int g"), std::invalid_argument);
}

TEST(ParseTest, FollowsPythonsPrecedence) {
  EXPECT_EQ(parse_index("-7 // 2"), -4);
  EXPECT_EQ(parse_index("2 + 3*4 % 5 - -1"), 5);
  EXPECT_EQ(parse_index("100 // 7 // 2"), 7);
  EXPECT_EQ(parse_index(" min(4, 2,\n3) + max(1, 5)"), 7);
  EXPECT_TRUE(parse_predicate("1 < 2 <= 2 == 2 and (3 > 2 >= 1)").is_true());
  EXPECT_TRUE(parse_predicate("1 < 3 < 2").is_false());
}

TEST(ParseTest, ErrorsSayWhatAndWhere) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "expected a number, a name or '(' at column 1"},
      {"(i + 1", "expected ')' at column 7\n  (i + 1\n        ^"},
      {"größe / 2", "division is written '//' at column 7"},
      {"i j", "expected an operator or the end at column 3"},
      {"1 + i // 0", "divisor must not be zero at column 7"},
      {"4i", "expected a whole number at column 1"},
      {"9223372036854775808", "does not fit 64 bits at column 1"},
      {"1 + 4294967296*4294967296", "overflows 64 bits at column 15"},
      {"i + (j < 2)", "expected an integer, not a condition at column 6"},
      {"i and j < 2", "expected a condition, not an integer at column 1"},
      {"i if i < 2", "expected 'else' at column 11"},
      {"i if i < 2 else i < 3", "expected an integer, not a condition"},
      {"not i", "expected a condition, not an integer at column 5"},
      {repeated("not ", 100000) + "True", "nested more than 200 deep"},
      {repeated("1 if True else ", 100000) + "2", "nested more than 200 deep"},
      {"min(i)", "expected ',' at column 6"},
      {repeated("(", 100000), "nested more than 200 deep at column 202"},
      {repeated("-", 100000) + "1", "nested more than 200 deep"},
      {"i" + repeated(" // 2", 100000), "nested more than"},
      {"min(i" + repeated(", j", 100000), "nested more than"},
      {"1" + repeated("*(a + b + c + d + e + f + g + h)", 100), "too many terms"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT([&text = text] { parse(text); }, ThrowsMessage<ParseError>(HasSubstr(message)));
  }
  EXPECT_EQ(parse_index("0" + repeated(" + i", 100000)), parse_index("100000*i"));
}

TEST(ParseTest, DamagedTextIsParsedOrRefusedWithAPlace) {
  Random random(1);
  const std::string letters = "()+-*/%<=>, 0189vnmi\xc3\x80";
  int refused = 0;
  for (uint64_t seed = 0; seed < 2000; ++seed) {
    std::string text = random_problem(seed).predicate;
    text[random.between(0, std::ssize(text) - 1)] =
        letters[random.between(0, std::ssize(letters) - 1)];
    try {
      parse(text);
    } catch (const ParseError& error) {
      EXPECT_LE(error.position(), text.size());
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_LT(refused, 1900);
}

}  // namespace
}  // namespace quorem::symbolic
