#include "symbolic/ranges.h"

#include <gmock/gmock.h>

#include "quorem/symbolic/prove.h"
#include "quorem/symbolic/simplify.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Step = RangeChange (*)(const LoopNest&, const LoopMaker&);

RangeChange remove(const LoopNest& nest, const LoopMaker& /*make_loop*/) {
  return remove_loops(nest);
}

LoopMaker loop_maker() {
  return [count = 0](const Index& extent) mutable {
    return Index::variable("r" + std::to_string(count++), 0, extent - 1);
  };
}

/// The new extents and first address, after steps that are all proven.
std::string after(Step step, const LoopNest& nest) {
  const Verifier verifier;
  const RangeChange change = step(nest, loop_maker());
  EXPECT_THAT(verifier.unchecked(), IsEmpty());
  Shape extents;
  for (const Index& loop : change.loops) extents.push_back(loop.upper() + 1);
  return to_string(extents) + " " +
         to_string(simplify(substitute(nest.accesses[0].address, change.substitution)));
}

/// What each iteration that passes the guard reads, in order.
std::vector<int64_t> reads(const std::vector<Index>& loops, const Access& access,
                           const Predicate& guard) {
  const Syntax address = parse_syntax(to_string(access.address));
  const Syntax valid = parse_syntax(to_string(access.valid));
  const Syntax active = parse_syntax(to_string(guard));
  std::vector<int64_t> all;
  for_each_point(loops, [&](const Point& point) {
    if (value_at(active, point) == 0) return;
    all.push_back(value_at(valid, point) != 0 ? value_at(address, point) : -1);
  });
  return all;
}

TEST(RangesTest, SplitsAtEachBoundaryThatDividesTheLoop) {
  const Variables v{"i 0 23", "j 0 9", "n 1 9", "k 0 4*n - 1"};
  const auto split = [&](const char* loop, const char* address) {
    return after(split_loops, {{v.index(loop)}, {{v.index(address), {}}}, {}});
  };
  EXPECT_EQ(split("i", "i // 4 + 6*(i % 4)"), "(6, 4) 6*r1 + r0");
  EXPECT_EQ(split("i", "i // 12 + 2*(i // 4 % 3) + 6*(i % 4)"), "(2, 3, 4) 6*r1 + 2*r3 + r2");
  EXPECT_EQ(split("j", "j // 4"), "(10,) j // 4");
  EXPECT_EQ(split("k", "k // 4 + n*(k % 4)"), "(n, 4) n*r1 + r0");
  EXPECT_EQ(split("k", "k // n + 4*(k % n)"), "(4, n) 4*r1 + r0");
}

TEST(RangesTest, MergesOnlyWhereEveryAccessAllows) {
  const Variables v{"i 0 1", "j 0 2", "k 0 3", "n 1 9", "s 0 n - 1"};
  const std::vector<Index> loops = {v.index("i"), v.index("j"), v.index("k")};
  const Access dense{v.index("12*i + 4*j + k"), {}};
  EXPECT_EQ(after(merge_loops, {loops, {dense}, {}}), "(24,) r1");
  EXPECT_EQ(after(merge_loops, {loops, {dense, {v.index("k"), {}}}, {}}), "(6, 4) 4*r0 + k");
  EXPECT_EQ(after(merge_loops, {loops, {dense, {0, v.predicate("j >= 1")}}, {}}),
            "(2, 12) 12*i + r0");
  EXPECT_EQ(after(merge_loops, {{v.index("j"), v.index("s")}, {{v.index("n*j + s"), {}}}, {}}),
            "(3*n,) r0");
}

TEST(RangesTest, ShrinksToWhereTheGuardCanHold) {
  const Variables v{"i 0 9", "j 0 9", "n 2 9", "k 0 n + 1"};
  const auto shrink = [&](const char* loop, const char* guard) {
    return after(shrink_loops, {{v.index(loop)}, {{v.index(loop), {}}}, v.predicate(guard)});
  };
  EXPECT_EQ(shrink("i", "2 <= i < 7"), "(5,) r0 + 2");
  EXPECT_EQ(shrink("i", "i <= j"), "(10,) i");
  EXPECT_EQ(shrink("i", "i > 9"), "(0,) 0");
  EXPECT_EQ(shrink("k", "1 <= k <= n"), "(n,) r0 + 1");
}

TEST(RangesTest, RemovesOnlyLoopsAlongWhichNothingChanges) {
  const Variables v{"i 0 3", "j 0 4", "n 0 9", "k 0 n - 1", "t 0 j"};
  const std::vector<Index> loops = {v.index("i"), v.index("j")};
  EXPECT_EQ(after(remove, {loops, {{v.index("i + j // 5"), {}}}, {}}), "(4,) i");
  EXPECT_EQ(after(remove, {loops, {{v.index("i"), v.predicate("j >= 1")}}, {}}), "(4, 5) i")
      << "a broadcast axis that was then padded";
  EXPECT_EQ(after(remove, {loops, {{v.index("i"), {}}}, v.predicate("j < 3")}), "(4, 5) i");
  EXPECT_EQ(after(remove, {loops, {{v.index("t"), {}}}, {}}), "(5,) t") << "a bound uses it";
  EXPECT_EQ(after(remove, {{v.index("k")}, {{0, {}}}, {}}), "(n,) 0") << "it may not run at all";
}

TEST(RangesTest, EachStepIsNamedInTheTrace) {
  const Variables v{"i 0 5", "j 0 9"};
  const LoopNest nest{{v.index("i"), v.index("j")}, {{v.index("(10*i + j) // 5"), {}}}, {}};
  Recorder recorder;
  split_loops(nest, loop_maker());
  merge_loops(nest, loop_maker());
  shrink_loops({nest.loops, {}, v.predicate("i < 2")}, loop_maker());
  remove_loops({nest.loops, {{v.index("i"), {}}}, {}});
  std::vector<std::string_view> names;
  names.reserve(recorder.range_steps.size());
  for (const RangeStep& step : recorder.range_steps) names.push_back(step.name);
  EXPECT_THAT(names, ElementsAre("split-loop", "merge-loops", "shrink-loop", "remove-loop"));
}

TEST(RangesTest, RandomNestsReadTheSameElementsInTheSameOrder) {
  for (uint64_t seed = 0; seed < 300; ++seed) {
    const Chain chain = random_chain(seed);
    SCOPED_TRACE(to_string(chain));
    const IndexMap map(chain.source, chain.movements);
    const LoopNest nest{{map.coordinates().begin(), map.coordinates().end()},
                        {{map.index(), seed % 2 == 0 ? map.valid() : Predicate()}},
                        seed % 2 == 0 ? Predicate() : map.valid()};
    const std::vector<int64_t> expected = reads(nest.loops, nest.accesses[0], nest.guard);
    for (const Step step : {split_loops, merge_loops, shrink_loops}) {
      const auto [loops, substitution] = step(nest, loop_maker());
      const Access access{substitute(map.index(), substitution),
                          substitute(nest.accesses[0].valid, substitution)};
      EXPECT_EQ(reads(loops, access, substitute(nest.guard, substitution)), expected);
    }
  }
}

}  // namespace
}  // namespace quorem::symbolic
