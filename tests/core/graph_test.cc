#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <stdexcept>

#include "core/runtime/graph/flatten.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/realize.h"
#include "quorem/quorem.h"

namespace quorem::graph {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Program program_of(const Tensor& x) { return runtime::snapshot({&x.node(), 1}).program; }

Tensor matrix() { return asarray<float>({1, 2, 3, 4, 5, 6}, Shape{2, 3}); }

bool donates(const Tensor& x) {
  const auto lock = lock_graphs();
  const Program program = flatten({&x.node(), 1}, Purpose::Realize).program;
  return std::ranges::any_of(program.steps, [](const Step& step) {
    const auto* input = std::get_if<Input>(&step.primitive);
    return input != nullptr && input->donated;
  });
}

TEST(Program, PrintsEachStep) {
  const Tensor x = matrix();
  EXPECT_EQ(to_string(program_of(max(x.pad({{0, 0}, {1, 0}}, 2.5), 1, true))),
            "%0: float32(2, 3) = input 0\n"
            "%1: float32() = parameter 0\n"
            "%2: float32(2, 4) = pad([(0, 0), (1, 0)]) %0, %1\n"
            "%3: float32(2, 1) = reduce(maximum, axes=(1,)) %2\n"
            "return %3\n");
}

TEST(Program, DependsOnStructureAndNotOnDataOrFloats) {
  const Program program = program_of(exp(matrix() * 2.5));
  EXPECT_EQ(program, program_of(exp(matrix() * -7.0)));
  EXPECT_EQ(hash(program), hash(program_of(exp(matrix() * -7.0))));
  EXPECT_NE(program, program_of(exp(matrix() + 2.5)));
  EXPECT_NE(program, program_of(exp(matrix().reshape({3, 2}) * 2.5)));
}

TEST(Program, HoldsARepeatedComputationOnce) {
  const Tensor x = matrix();
  EXPECT_EQ(program_of(exp(x) + exp(x)).steps.size(), 3);
  Tensor doubled = x.reshape({6});
  for (int k = 0; k < 40; ++k) doubled = doubled + doubled.flip();
  EXPECT_EQ(program_of(doubled).steps.size(), 82);
}

TEST(Program, GivesTheFirstWordsToSizes) {
  const Dim n("n", 1, 3);
  const Tensor x = matrix()[{0, Slice{.start = n - 1, .stop = n}}] * 0.5;
  const FlatGraph flat = runtime::snapshot({&x.node(), 1});
  EXPECT_THAT(flat.program.sizes, ElementsAre(n));
  EXPECT_THAT(flat.parameters, ElementsAre(0, 0x3f000000));
  EXPECT_THAT(to_string(flat.program), HasSubstr("parameter 1"));
}

TEST(Validate, NamesEachBrokenContract) {
  Tensor x = matrix();
  x.set({Slice{}, Slice{.stop = 1}}, sum(exp(x), 1, true));
  const Program valid = program_of(x);
  validate(valid);
  const auto expect_fault = [&](const char* fault, const std::function<void(Program&)>& spoil) {
    Program program = valid;
    spoil(program);
    EXPECT_THAT([&] { validate(program); }, ThrowsMessage<std::logic_error>(HasSubstr(fault)));
  };
  expect_fault("earlier", [](Program& p) { p.steps[3].operands[1] = 3; });
  expect_fault("number of operands", [](Program& p) { p.steps[1].operands.push_back(0); });
  expect_fault("no output needs it", [](Program& p) { p.outputs = {2}; });
  expect_fault("not a step", [](Program& p) { p.outputs = {4}; });
  expect_fault("another dtype", [](Program& p) { p.steps[2].dtype = DType::Float64; });
  expect_fault("wrong shape", [](Program& p) { p.steps[2].primitive = Reduce{.axes = {0}}; });
  expect_fault("does not take",
               [](Program& p) { p.steps[1].primitive = Elementwise{codegen::Operation::Not}; });
  expect_fault("outside the base",
               [](Program& p) { std::get<Update>(p.steps[3].primitive).starts[1] = 3; });
}

TEST(Donation, NeedsAnUpdate) {
  const Tensor y = matrix() + 1;
  EXPECT_FALSE(donates(y));
  Tensor x = matrix();
  x.set({0}, 7);
  EXPECT_TRUE(donates(x));
}

TEST(Donation, WaitsUntilNothingElseSeesTheInput) {
  using Keep = std::function<std::shared_ptr<const void>(const Tensor&)>;
  for (const Keep& keep : {
           Keep([](const Tensor& x) { return x.node(); }),
           Keep([](const Tensor& x) { return (x + 1).node(); }),
           Keep([](const Tensor& x) { return x.node()->buffer(); }),
       }) {
    Tensor x = matrix();
    std::shared_ptr<const void> witness = keep(x);
    x.set({0}, 7);
    EXPECT_FALSE(donates(x));
    witness.reset();
    EXPECT_TRUE(donates(x));
  }
}

TEST(Donation, SeesThroughAPendingStepThatIsKept) {
  Tensor x = matrix();
  x.set({0}, 7);
  const Tensor between = x;
  x.set({1}, 8);
  EXPECT_FALSE(donates(x));
}

TEST(PlanCache, ForgetsWhatWasUsedLongestAgo) {
  runtime::PlanCache cache(2, 500);
  const auto find = [&](const Tensor& x) {
    return cache.find(program_of(x), x.device().backend());
  };
  const auto first = find(-matrix());
  const auto second = find(abs(matrix()));
  EXPECT_EQ(find(-matrix()), first);
  find(floor(matrix()));
  EXPECT_EQ(find(-matrix()), first);
  EXPECT_NE(find(abs(matrix())), second);

  Tensor chain = matrix();
  for (int k = 0; k < 500; ++k) chain = -chain;
  const auto large = find(chain);
  EXPECT_EQ(find(chain), large);
  EXPECT_NE(find(-matrix()), first);
}

}  // namespace
}  // namespace quorem::graph
