#include <gmock/gmock.h>

#include "codegen/ir/kernel/builder.h"
#include "codegen/passes/verify/accesses.h"
#include "quorem/symbolic/simplify.h"
#include "symbolic/expression/node.h"

namespace quorem::codegen {
namespace {

using symbolic::less;
using symbolic::ProofError;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class VerifyTest : public testing::Test {
 protected:
  using Body = std::function<void(Builder&)>;

  /// Runs `body` for each `i`, with memory 0 of `size` elements, and counts what was proven.
  int64_t check(const Index& size, const Body& body) {
    Builder builder(Target::of(InstructionSet::Avx2));
    builder.declare({Memory::Space::Argument, DType::Int64, size, 0});
    builder.loop(i, {}, [&](const Values&) {
      body(builder);
      return Values{};
    });
    symbolic::Verifier verifier;
    verify_accesses(builder.finish("example", {n}, Index::variable("t", 0, 0)), verifier);
    EXPECT_THAT(verifier.unchecked(), testing::IsEmpty());
    return verifier.proven();
  }

  Body store(const Location& location, int lanes = 1) {
    return [=, this](Builder& b) { b.store(location, b.broadcast(b.index(i), lanes)); };
  }

  Index n = Index::variable("n", 1, 64);
  Index i = Index::variable("i", 0, n - 1);
};

TEST_F(VerifyTest, AnAccessPastEitherEndGetsAPoint) {
  EXPECT_GT(check(n, store({0, i})), 0);
  EXPECT_THAT(
      [&] { check(n, store({0, i - 1})); },
      ThrowsMessage<ProofError>(AllOf(HasSubstr("kernel example, i - 1"), HasSubstr("i = 0"))));
  EXPECT_THAT([&] { check(63, store({0, i})); },
              ThrowsMessage<ProofError>(HasSubstr("n = 64, i = 63")));
  EXPECT_GT(check(64, store({0, 16 * remainder(i, 4) + floor_divide(i, 4)})), 0);
  EXPECT_THROW(check(63, store({0, 16 * remainder(i, 4) + floor_divide(i, 4)})), ProofError);
}

TEST_F(VerifyTest, EveryLaneCountsUnlessItIsMasked) {
  EXPECT_THROW(check(n + 2, store({0, i}, 4)), ProofError);
  EXPECT_GT(check(n + 3, store({0, i}, 4)), 0);
  EXPECT_GT(check(n, store({0, i - 1, LaneRange{1 - i, n + 1 - i}}, 4)), 0);
  EXPECT_THROW(check(n, store({0, i - 1, LaneRange{1 - i, n + 2 - i}}, 4)), ProofError);
  EXPECT_THROW(
      check(n,
            [&](Builder& b) { b.store({0, 0}, b.extract(b.load({0, 0, LaneRange{0, 1}}, 4), i)); }),
      ProofError);
}

TEST_F(VerifyTest, EachSideOfABranchKnowsItsCondition) {
  const auto branching = [&](const Index& taken, const Index& otherwise) {
    return [=, this](Builder& b) {
      const auto side = [&](const Index& address) {
        return [&] {
          store({0, address})(b);
          return Values{};
        };
      };
      b.branch(less(i, 32), side(taken), side(otherwise));
    };
  };
  EXPECT_GT(check(32, branching(i, i - 32)), 0);
  EXPECT_THROW(check(32, branching(i - 32, i)), ProofError);
}

TEST_F(VerifyTest, AVariableThatNamesAnIndexMustHoldIt) {
  const auto naming = [&](int64_t largest) {
    return [=, this](Builder& b) {
      const Index named = Index::variable("named", 0, largest);
      b.bind(named, b.index(floor_divide(i, 8)));
      store({0, named})(b);
    };
  };
  EXPECT_GT(check(8, naming(7)), 0);
  EXPECT_THAT([&] { check(8, naming(6)); },
              ThrowsMessage<ProofError>(HasSubstr("within the bounds of named")));
}

TEST_F(VerifyTest, AFaultInTheBoundsCannotChooseTooNarrowAWidth) {
  const Index address = (int64_t{1} << 30) * remainder(i, 5);
  ASSERT_EQ(bounds(address).upper, int64_t{1} << 32);
  symbolic::IndexNode::of(address)->upper = 1 << 30;
  EXPECT_THAT([&] { check(int64_t{1} << 33, store({0, address})); },
              ThrowsMessage<ProofError>(HasSubstr("fits 32 bits")));
}

TEST_F(VerifyTest, AnOverflowIsFoundThoughTheAddressIsInBounds) {
  const auto hashed = [&](int64_t factor) { return store({0, remainder(factor * i, 7)}); };
  EXPECT_GT(check(7, hashed((int64_t{1} << 57) - 1)), 0);
  EXPECT_THAT([&] { check(7, hashed(int64_t{1} << 58)); },
              ThrowsMessage<ProofError>(HasSubstr("fits 64 bits: false at")));
}

}  // namespace
}  // namespace quorem::codegen
