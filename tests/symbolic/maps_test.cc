#include <gmock/gmock.h>

#include "quorem/errors.h"
#include "quorem/symbolic/simplify.h"
#include "tests/symbolic/support.h"

namespace quorem::symbolic {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Optional;
using ::testing::ThrowsMessage;

std::string text_of(const Chain& chain) {
  const IndexMap map(chain.source, chain.movements);
  if (map.valid().is_true()) return to_string(map.index());
  return to_string(map.index()) + " where " + to_string(map.valid());
}

TEST(MovementTest, ErrorsNameTheMovementTheShapesAndTheCause) {
  const Index n = Index::variable("n", 1, 8);
  const int64_t huge = int64_t{1} << 62;
  const std::vector<std::pair<Movement, std::string>> cases = {
      {Reshape{{5, 5}}, "it has 6 elements, and shape (5, 5) has 25"},
      {Reshape{{n, 6}}, "has 6*n"},
      {Reshape{{-2, -3}}, "the size -2 is negative"},
      {Reshape{{huge, 4, 0}}, "overflows 64 bits"},
      {Permute{{0, 0}}, "axis 0 is repeated"},
      {Permute{{0}}, "it needs 2 entries"},
      {Flip{{2}}, "there is no axis 2"},
      {Shrink{{{0, 2}, {1, 4}}}, "axis 1 needs 0 <= start <= stop <= 3"},
      {Shrink{{{0, n}, {0, 3}}}, "axis 0 needs"},
      {Pad{{{0, 0}, {-1, 0}}}, "must not be negative"},
      {Pad{{{huge, huge}, {0, 0}}}, "overflows 64 bits"},
      {Expand{{4, 3}}, "to shape (4, 3), and axis 0 has size 2"},
      {Window{0, 0}, "must be at least 1"},
  };
  for (const auto& [movement, cause] : cases) {
    EXPECT_THAT([&movement = movement] { moved_shape(movement, Shape({2, 3})); },
                ThrowsMessage<ShapeError>(AllOf(HasSubstr(to_string(movement)),
                                                HasSubstr("to shape (2, 3)"), HasSubstr(cause))));
  }
}

TEST(MovementTest, WindowsAreThoseThatFit) {
  EXPECT_THAT(moved_shape(Window{0, 3, 2, 2}, {10}), ElementsAre(3, 3));
  EXPECT_THAT(moved_shape(Window{0, 5}, {3}), ElementsAre(0, 5));
}

TEST(IndexMapTest, FindsWhatAFlattenedAddressHides) {
  EXPECT_EQ(text_of({{24}, {Reshape{{2, 12}}, Reshape{{2, 3, 4}}}}), "12*i0 + 4*i1 + i2");
  EXPECT_EQ(text_of({{4, 12, 3}, {Reshape{{6, 12, 2}}, Flip{{2}}, Flip{{2}}, Reshape{{4, 12, 3}}}}),
            "36*i0 + 3*i1 + i2");
  EXPECT_EQ(text_of({{2, 2, 3}, {Flip{{0, 1, 2}}, Reshape{{3, 2, 2}}, Flip{{0, 1, 2}}}}),
            "4*i0 + 2*i1 + i2");
  EXPECT_EQ(text_of({{4, 7},
                     {Pad{{{0, 0}, {1, 0}}}, Reshape{{8, 4}}, Shrink{{{1, 8}, {0, 4}}},
                      Reshape{{4, 7}}, Shrink{{{0, 4}, {0, 4}}}}}),
            "6*i0 + i1 + 3");
  EXPECT_EQ(
      text_of({{5, 1}, {Pad{{{0, 0}, {0, 5}}}, Reshape{{30}}, Shrink{{{0, 25}}}, Reshape{{5, 5}}}}),
      "i0 where i0 == i1");
  EXPECT_EQ(text_of({{3}, {Pad{{{2, 0}}}, Shrink{{{0, 2}}}}}), "0 where False");
  EXPECT_EQ(text_of({{0, 3}, {Pad{{{1, 1}, {0, 0}}}}}), "0 where False");
  EXPECT_EQ(text_of({{}, {Reshape{{1, 1}}, Expand{{2, 3}}}}), "0");
}

TEST(IndexMapTest, GivesTheSourceOfOneElement) {
  const IndexMap map({2, 3, 4}, {Permute{{1, 0, 2}}, Reshape{{3, 8}}, Pad{{{0, 0}, {1, 0}}}});
  using Element = std::vector<int64_t>;
  EXPECT_THAT(map.at(Element{2, 6}), Optional(ElementsAre(1, 2, 1)));
  EXPECT_EQ(map.at(Element{2, 0}), std::nullopt);
  EXPECT_THROW(map.at(Element{3, 0}), IndexError);
  EXPECT_THROW(map.at(Element{1}), IndexError);
  EXPECT_EQ(simplify(map.unsimplified_index()), map.index());
}

TEST(IndexMapTest, SymbolicSizesLeaveNoNeedlessDivision) {
  const Index n = Index::variable("n", 1, 5);
  const Index m = Index::variable("m", 1, 4);
  const Permute swap{{1, 0}};
  const std::vector<std::pair<Chain, int64_t>> cases = {
      {{{n, m}, {Reshape{{n * m}}, Reshape{{n, m}}, swap}}, 0},
      {{{n, m}, {swap, Reshape{{n * m}}}}, 1},
      {{{n, m}, {swap, Reshape{{n * m}}, Reshape{{m, n}}, swap}}, 0},
      {{{n * m},
        {Reshape{{n, m}}, swap, Reshape{{n * m}}, Reshape{{m, n}}, swap, Reshape{{n * m}}}},
       0},
      {{{n, m}, {swap, Reshape{{n, m}}, swap, swap, Reshape{{m, n}}, swap}}, 0},
      {{{n, 12}, {Reshape{{n, 3, 4}}, Permute{{1, 0, 2}}, Reshape{{3 * n, 4}}}}, 1},
      {{{2, n, m}, {Flip{{1, 2}}, Reshape{{2 * n * m}}, Flip{{0}}, Reshape{{2, n, m}}}}, 0},
      {{{n, m}, {Pad{{{1, 0}, {0, 1}}}, Reshape{{(n + 1) * (m + 1)}}, Reshape{{n + 1, m + 1}}}}, 0},
      {{{n, n}, {Reshape{{n * n}}, Pad{{{0, n}}}, Reshape{{n, n + 1}}, Shrink{{{0, n}, {0, 1}}}}},
       0},
      {{{n, 4}, {Pad{{{1, 1}, {0, 0}}}, Window{0, 3}, Reshape{{12 * n}}}}, 1},
  };
  for (const auto& [chain, divisions] : cases) {
    const IndexMap map(chain.source, chain.movements);
    SCOPED_TRACE(to_string(chain) + ": " + text_of(chain));
    std::vector<Index> all(map.valid().conditions().begin(), map.valid().conditions().end());
    all.push_back(map.index());
    EXPECT_EQ(complexity(all).divisions, divisions);
    for (int64_t k = 0; k < 20; ++k) {
      const Substitution sizes = {{n, k / 4 + 1}, {m, k % 4 + 1}};
      EXPECT_EQ(addresses_of(map, sizes), addresses_of(chain, sizes));
    }
  }
}

TEST(IndexMapTest, CoefficientsStaySmallAlongTransposesOfALargeTensor) {
  const int64_t count = int64_t{401} * 409 * 2 * 3 * 5;
  const std::vector<int64_t> rows = {401 * 6, 409 * 2, 401 * 3, 409 * 5, 401 * 2, 409 * 3};
  Chain chain{{count}};
  std::vector<int64_t> expected = {0, 1, 12345, count / 3, count - 2};
  const std::vector<int64_t> elements = expected;
  for (size_t step = 0; step < 12; ++step) {
    const int64_t height = rows[step % rows.size()];
    const int64_t width = count / height;
    chain.movements.insert(chain.movements.begin(), {Reshape{{height, width}}, Flip{{1}},
                                                     Permute{{1, 0}}, Reshape{{count}}});
    for (int64_t& element : expected)
      element = element % height * width + width - 1 - element / height;
  }
  const IndexMap map(chain.source, chain.movements);
  for (size_t k = 0; k < elements.size(); ++k) {
    EXPECT_THAT(map.at({&elements[k], 1}), Optional(ElementsAre(expected[k])));
  }
}

TEST(IndexMapTest, ALongChainStaysRightUntilItIsTooDeep) {
  Random random(3);
  Chain chain{{120}};
  const std::vector<Shape> shapes = {{2, 3, 20}, {5, 4, 6}, {3, 8, 5}, {10, 4, 3}, {15, 2, 4}};
  const auto lengthen = [&](int pairs) {
    for (; pairs > 0; --pairs) {
      chain.movements.emplace_back(Reshape{random.pick(shapes)});
      chain.movements.emplace_back(Permute{{2, 1, 0}});
    }
    chain.movements.emplace_back(Reshape{{120}});
  };
  lengthen(40);
  const IndexMap map(chain.source, chain.movements);
  const std::vector<int64_t> expected = addresses_of(chain);
  for (int64_t element = 0; element < 120; ++element) {
    EXPECT_THAT(map.at({&element, 1}), Optional(ElementsAre(expected[element])));
  }
  lengthen(1000);
  EXPECT_THAT([&] { IndexMap(chain.source, chain.movements); },
              ThrowsMessage<std::overflow_error>(HasSubstr("nested more than")));
}

TEST(IndexMapTest, SourceCoordinatesAreDigitsAndAgreeWithTheAddress) {
  const IndexMap tiles({2, 3, 2, 4}, {Permute{{0, 2, 1, 3}}, Reshape{{4, 12}}});
  EXPECT_EQ(to_string(tiles.source_coordinates()), "(i0 // 2, i1 // 4, i0 % 2, i1 % 4)");
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const Chain chain = random_chain(seed);
    const IndexMap map(chain.source, chain.movements);
    const std::vector<Index> element = map.source_coordinates();
    const std::vector<int64_t> addresses = addresses_of(chain);
    for (int64_t place = 0; place < std::ssize(addresses); place += 3) {
      if (addresses[place] < 0) continue;
      Substitution point;
      const std::vector<Index> cell = unflatten(place, map.shape());
      for (size_t k = 0; k < cell.size(); ++k) point.emplace_back(map.coordinates()[k], cell[k]);
      const std::vector<Index> truth = unflatten(addresses[place], chain.source);
      for (size_t k = 0; k < truth.size(); ++k) {
        ASSERT_EQ(substitute(element[k], point), truth[k]) << to_string(chain);
      }
    }
  }
}

}  // namespace
}  // namespace quorem::symbolic
