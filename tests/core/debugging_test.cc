#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <span>
#include <string>
#include <vector>

#include "core/ir/builder.h"
#include "core/ir/provenance.h"
#include "quorem/quorem.h"

namespace quorem {
namespace {

TEST(DebugNans, TracesAResultBackToItsScope) {
  const DebugNans checks;
  const Tensor x = asarray<float>({4, -9, -1});
  const Tensor roots = [&] {
    const NamedScope scope("roots");
    return sqrt(x);
  }();
  EXPECT_EQ(sum(where(x > 0, roots, 0)).item<float>(), 2);
  EXPECT_THAT([&] { sum(where(x > -5, roots, 0)).realize(); },
              testing::ThrowsMessage<FloatingPointError>(testing::HasSubstr(
                  "square_root(-1.0) is nan, in element (2,) of (3,)\n  at scope roots")));
}

TEST(DebugCallback, RunsAtEachCallOfAJittedFunction) {
  std::vector<float> seen;
  const auto twice = jit([&](const Tensor& x) {
    debug_callback([&](std::span<const Tensor> values) { seen.push_back(values[0].item<float>()); },
                   {sum(x)});
    return x * 2;
  });
  twice(asarray<float>({1, 2}));
  twice(asarray<float>({3, 4}));
  EXPECT_THAT(seen, testing::ElementsAre(3, 7));
}

TEST(Provenance, IsRecoveredForStepsThatAPassAdded) {
  using codegen::Operation;
  const graph::Step type{.shape = {4}};
  graph::ProgramBuilder before({});
  const int x = before.input({0}, type);
  const int product = before.elementwise(Operation::Multiply, {x, x});
  const int exponential = before.elementwise(Operation::Exp, {product});
  const int negated = before.elementwise(Operation::Negate, {exponential});
  const graph::Program original = with_numbered_origins(std::move(before).finish({negated}));

  // A pass replaces the middle two steps by three, and says nothing of where they came from.
  graph::Program rewritten = original;
  rewritten.steps[1].provenance = rewritten.steps[2].provenance = {};
  rewritten.steps.insert(rewritten.steps.begin() + 3, {graph::Contiguous{}, type.dtype, {4}, {2}});
  rewritten.steps[4].operands = {3};
  rewritten.outputs = {4};
  recover_provenance(original, rewritten);
  std::vector<int> numbers;
  numbers.reserve(rewritten.steps.size());
  for (const graph::Step& step : rewritten.steps) numbers.push_back(step.provenance.number);
  EXPECT_THAT(numbers, testing::ElementsAre(x, product, exponential, exponential, negated));
}

}  // namespace
}  // namespace quorem
