#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <limits>
#include <thread>

#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/traversal.h"
#include "tests/heap_use.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();

/// Each level uses the one below twice, so that the written size doubles.
Index shared_tower(const Index& base, int height) {
  Index tower = base;
  for (int level = 0; level < height; ++level) {
    tower = floor_divide(5 * tower + 17 * floor_divide(tower, 7) + 3, 8);
  }
  return tower;
}

TEST(IndexTest, EqualPolynomialsAreTheSameIndex) {
  const Variables v{"n 1 9", "i 0 7", "j 0 7"};
  EXPECT_EQ(v.index("(i + 1)*(j + n) - j*i"), v.index("n + j + n*i"));
  EXPECT_EQ(v.index("i*(j*n)"), v.index("(n*i)*j"));
  EXPECT_EQ(v.index("i % 4 + 4*(i // 4)"), v.index("i"));
  EXPECT_EQ(v.index("min(i, j)"), v.index("min(j, i)"));
  EXPECT_EQ(v.index("max(i + 1, i - 2)"), v.index("i + 1"));
  EXPECT_EQ(v.index("-7 // 2 + -7 % 2 * 10"), 6);
  EXPECT_NE(Index::variable("i", 0, 8), v.index("i"));
}

TEST(IndexTest, TermsAreOrderedByStructureNotByAge) {
  const Variables v{"i10 0 3", "i2 0 3", "b 0 3"};
  std::vector<std::string> atoms;
  const Index sum = v.index("i2 // 2 + i10 + i2 + b");
  for (const Term& term : sum.terms()) atoms.push_back(to_string(term.atom));
  EXPECT_THAT(atoms, ElementsAre("b", "i2", "i10", "i2 // 2"));
}

TEST(IndexTest, RefusesWhatHasNoValue) {
  const Index i = Index::variable("i", 0, 3);
  EXPECT_THROW(Index(kLargest) + 1, std::overflow_error);
  EXPECT_THROW(kLargest * i + i, std::overflow_error);
  EXPECT_THROW(-kLargest * i - i, std::overflow_error);
  EXPECT_THROW(floor_divide(i, 0), std::invalid_argument);
  EXPECT_THROW(remainder(5, 0), std::invalid_argument);
  EXPECT_THROW(shared_tower(i, Index::kMaxDepth), std::overflow_error);
  EXPECT_THAT([&] { evaluate(i + 1, {}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("no value was given for i")));
  EXPECT_EQ(ceil_divide(kLargest, 2), int64_t{1} << 62);
}

TEST(IndexTest, DividesByEitherSignAsPythonDoes) {
  EXPECT_EQ(floor_divide(7, -2), -4);
  EXPECT_EQ(ceil_divide(7, -2), -3);
  EXPECT_EQ(remainder(7, -2), -1);
  EXPECT_EQ(signed_floor_divide(7, 0), 0);
  EXPECT_EQ(signed_remainder(7, 0), 7);
}

TEST(IndexTest, SelectsAndSignedQuotientsAreLoweredToOtherAtoms) {
  const Variables v{"x -7 7", "d -3 3"};
  for (const char* text : {"x // d", "x + 1 if x < d else 3*d"}) {
    const std::optional<Index> plain = lowered(v.index(text));
    ASSERT_TRUE(plain.has_value());
    EXPECT_FALSE(contains(*plain, kinds_of(Kind::Select, Kind::SignedQuotient)));
    const Syntax before = parse_syntax(text);
    const Syntax after = parse_syntax(to_string(*plain));
    for_each_point(v.list(), [&](const Point& point) {
      ASSERT_EQ(value_at(after, point), value_at(before, point)) << text;
    });
  }
}

TEST(IndexTest, SubstitutesAllAtOnceAndLeavesBoundsAlone) {
  const Variables v{"n 1 9", "i 0 n - 1", "j 0 7"};
  const Index swapped = substitute(v.index("2*i + j // 3"),
                                   {{v.index("i"), v.index("j")}, {v.index("j"), v.index("i")}});
  EXPECT_EQ(swapped, v.index("2*j + i // 3"));
  EXPECT_EQ(substitute(v.index("n*i"), {{v.index("n"), 4}}), v.index("4*i"));
  EXPECT_THAT(variables(v.index("i + i // 2")), ElementsAre(v.index("i")));
  EXPECT_FALSE(depends_on(v.index("i // 2"), v.index("n")));
  EXPECT_TRUE(depends_on(v.index("min(j, 3) // n"), v.index("j")));
}

TEST(IndexTest, CountsSharedWorkOnce) {
  const Variables v{"i 0 99", "j 0 99"};
  EXPECT_EQ(complexity(v.index("12*i + j")), (Complexity{0, 2}));
  const Index both[] = {v.index("(i + j) // 4"), v.index("i - 2*((i + j) // 4)")};
  EXPECT_EQ(complexity(both), (Complexity{1, 4}));
}

TEST(IndexTest, NoWalkIsExponentialInSharedParts) {
  const Index i = Index::variable("i", 0, 76);
  const Index tower = shared_tower(i, 150);
  ASSERT_EQ(written_size(tower), kLargest);
  int64_t expected = 40;
  for (int level = 0; level < 150; ++level) expected = (5 * expected + 17 * (expected / 7) + 3) / 8;
  EXPECT_EQ(evaluate(tower, {{i, 40}}), expected);
  EXPECT_EQ(evaluate(simplify(tower), {{i, 40}}), expected);
  EXPECT_TRUE(evaluate(simplify(less(tower, expected + 1)), {{i, 40}}));
  EXPECT_LE(bounds(tower, less(i, 50)).lower, 0);
  EXPECT_EQ(complexity(tower).divisions, 300);
  EXPECT_THAT(to_string(tower), HasSubstr(" := "));
}

TEST(IndexTest, UnusedNodesAreFreed) {
  const size_t before = interned_count();
  {
    const Chain chain = random_chain(7);
    const IndexMap map(chain.source, chain.movements);
    const Index tower = shared_tower(Index::variable("i", 0, 76), 50);
    EXPECT_GT(interned_count(), before + 50);
  }
  EXPECT_EQ(interned_count(), before);
}

TEST(IndexTest, ThreadsAndForkedChildrenShareTheTable) {
  const auto describe = [](uint64_t seed) {
    const Chain chain = random_chain(seed % 8);
    return to_string(IndexMap(chain.source, chain.movements).index());
  };
  std::vector<std::string> expected;
  expected.reserve(8);
  for (uint64_t seed = 0; seed < 8; ++seed) expected.push_back(describe(seed));
  std::atomic<int> wrong = 0;
  std::latch started(3);
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int count = 0; count < 3; ++count) {
    threads.emplace_back([&](const std::stop_token& stop) {
      started.count_down();
      for (uint64_t seed = 0; seed < 400 || !stop.stop_requested(); ++seed) {
        [[maybe_unused]] const HeapUse heap;
        wrong += describe(seed) == expected[seed % 8] ? 0 : 1;
      }
    });
  }
  started.wait();
  for (int count = 0; count < 10; ++count) {
    const pid_t child = fork();
    if (child == 0) _exit(describe(3) == expected[3] ? 0 : 1);
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  threads.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(PredicateTest, DecidesConstantsAndKeepsTheStrongerOfTwins) {
  const Variables v{"i 0 9"};
  EXPECT_TRUE(less(2, 3).is_true());
  EXPECT_TRUE((less(3, 3) & v.predicate("i < 3")).is_false());
  EXPECT_EQ(v.predicate("i < 5 and i < 3 and i >= 1"), v.predicate("1 <= i <= 2"));
  EXPECT_EQ(!!v.predicate("2 <= i < 5"), v.predicate("2 <= i < 5"));
  EXPECT_EQ(!not_equal(v.index("i"), 3), v.predicate("i == 3"));
  EXPECT_TRUE((Predicate() | v.predicate("i < 3")).is_true());
  EXPECT_TRUE((!Predicate()).is_false());
  EXPECT_TRUE(evaluate(equal(v.index("i % 4"), 1), {{v.index("i"), 5}}));
}

}  // namespace
}  // namespace quorem::symbolic
