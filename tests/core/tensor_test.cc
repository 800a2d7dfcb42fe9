// What is particular to the C++ front end. The ops' values are checked against NumPy from Python.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <sstream>
#include <stdexcept>
#include <type_traits>

#include "core/tensor/reads.h"
#include "quorem/quorem.h"

namespace quorem {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

Tensor numbered(const Shape& shape) {
  return Tensor::arange(element_count(shape)).reshape(shape).astype(DType::Float32).realize();
}

TEST(Tensor, OperatorsTakeNumbersOnEitherSide) {
  Tensor x = asarray<int32_t>({-7, 2, 9});
  EXPECT_THAT((10 - x % 4 * 2).tolist<int>(), ElementsAre(8, 6, 8));
  EXPECT_THAT((x / 2).tolist<float>(), ElementsAre(-3.5, 1, 4.5));
  EXPECT_THAT(((x > 0) & (5 >= x)).tolist<bool>(), ElementsAre(false, true, false));
  const Tensor before = x;
  x <<= 1;
  EXPECT_EQ(x.dtype(), DType::Int32);
  EXPECT_EQ(sum(x - before).item<int>(), 4);
}

TEST(Tensor, SubscriptsReadAndWrite) {
  Tensor x = numbered({2, 3});
  const Tensor row = x[1];
  x.set({Ellipsis{}, Slice{.step = -2}}, asarray<float>({10, 20}));
  EXPECT_THAT(x.tolist<int>(), ElementsAre(20, 1, 10, 20, 4, 10));
  EXPECT_THAT(row.tolist<int>(), ElementsAre(3, 4, 5));
  const Tensor picked = x[{NewAxis{}, -1, asarray<int64_t>({1, 0})}];
  EXPECT_EQ(picked.shape(), (Shape{1, 2}));
  EXPECT_THAT(picked.tolist<int>(), ElementsAre(4, 20));
  EXPECT_THAT(row[asarray<int64_t>({2, 0})].tolist<int>(), ElementsAre(5, 3));
  EXPECT_THAT(row[row > 3].tolist<int>(), ElementsAre(4, 5));
}

// `x[0] = y` would change nothing, and `sum(x, true)` would sum axis 1.
static_assert(!std::is_assignable_v<Tensor, Tensor> && std::is_assignable_v<Tensor&, Tensor>);
static_assert(!std::is_convertible_v<bool, Axes> && std::is_convertible_v<int64_t, Axes>);

TEST(Tensor, ErrorsShowBothShapesAndLeaveItValid) {
  const Tensor x = numbered({2, 3});
  EXPECT_THAT([&] { x + x.transpose(0, 1); },
              ThrowsMessage<ShapeError>(AllOf(HasSubstr("(2, 3)"), HasSubstr("(3, 2)"))));
  EXPECT_THROW(x.item<float>(), ShapeError);
  EXPECT_THROW(x[2], IndexError);
  EXPECT_THROW(x & x, DTypeError);
  EXPECT_THROW(asarray<float>({1, 2}, Shape{3}), ShapeError);
  EXPECT_THROW(Device("abacus"), DeviceError);
  std::array<std::byte, 5> few{};
  EXPECT_THROW(x.read(few), std::invalid_argument);
  EXPECT_THROW(take(x, asarray<int>({6})).realize(), IndexError);
  EXPECT_EQ(max(x).item<float>(), 5);
}

TEST(Tensor, Prints) {
  std::ostringstream stream;
  stream << asarray<double>({0.5, -2});
  EXPECT_EQ(stream.str(), "Tensor([ 0.5, -2.0], shape=(2,), dtype=float64)");
}

TEST(Tensor, BorrowsMemoryForAsLongAsItIsNeeded) {
  auto values = std::make_shared<std::vector<float>>(5, 2);
  Tensor shared = borrow(std::as_bytes(std::span(*values)), {5}, DType::Float32, values);
  const Tensor before = sum(shared);
  (*values)[3] = 7;
  EXPECT_EQ(values.use_count(), 2);
  EXPECT_EQ(sum(shared).item<float>(), 15);
  shared = zeros({});
  EXPECT_EQ(values.use_count(), 1);
  EXPECT_EQ(before.item<float>(), 10);
}

TEST(Tensor, AMillionPendingStepsAreDroppedWithoutRecursion) {
  Tensor x = numbered({1});
  const std::weak_ptr<graph::Node> first = x.node();
  for (int k = 0; k < 1'000'000; ++k) x = -x;
  x = zeros({});
  EXPECT_TRUE(first.expired());
}

TEST(Tensor, KernelsAgreeWithTheInterpreter) {
  const Tensor image = sin(numbered({2, 3, 9, 19}));
  const Tensor features = nn::conv2d(image, cos(numbered({5, 3, 3, 3})), {}, {.padding = {1, 1}});
  const Tensor x = nn::layer_norm(nn::gelu(features), {19});
  const Tensor y = nn::scaled_dot_product_attention(x, x.flip(2), x, {.is_causal = true});
  const std::vector<float> expected = reads::interpret(y).tolist<float>();
  EXPECT_THAT(y.tolist<float>(), Pointwise(FloatNear(1e-4F), expected));
}

TEST(Jit, TracesOnceForEachSignature) {
  int traces = 0;
  const auto function = jit([&traces](const Tensor& x, const Tensor& y) {
    ++traces;
    return std::vector{x + y, x * y};
  });
  const std::vector<Tensor> first = function(numbered({2}), full({2}, 3.0));
  EXPECT_THAT(function(numbered({2}), numbered({2}))[0].tolist<int>(), ElementsAre(0, 2));
  EXPECT_THAT(first[1].tolist<int>(), ElementsAre(0, 3));
  EXPECT_EQ(traces, 1);
  function(numbered({3}), numbered({1}));
  EXPECT_EQ(traces, 2);
}

TEST(Jit, SeesAssignmentsToCapturedTensors) {
  int traces = 0;
  Tensor weight = asarray<float>({1, 2, 3});
  const auto scale = jit([&](const Tensor& x) {
    ++traces;
    return x * weight;
  });
  const Tensor x = asarray<float>({1, 10, 100});
  for (int call = 0; call < 2; ++call) EXPECT_THAT(scale(x).tolist<int>(), ElementsAre(1, 20, 300));
  EXPECT_EQ(traces, 1);
  weight += 1;
  EXPECT_THAT(scale(x).tolist<int>(), ElementsAre(2, 30, 400));
  weight.set({0}, 7);
  EXPECT_THAT(scale(x).tolist<int>(), ElementsAre(7, 30, 400));

  Tensor count = asarray<float>({0});
  const auto counted = jit([&](const Tensor& y) { return y * (count += 1); });
  for (const int call : {1, 2, 3}) EXPECT_EQ(counted(x[0]).item<float>(), call);
}

TEST(Jit, TakesAVector) {
  const auto join = jit([](const std::vector<Tensor>& parts) { return concat(parts); });
  EXPECT_THAT(join(std::vector{numbered({2}), numbered({1})}).tolist<int>(), ElementsAre(0, 1, 0));
}

TEST(Jit, ADimServesItsRangeAndNoMore) {
  const Dim n("n", 1, 20);
  const auto average = jit([](const Tensor& x) { return mean(x); }, {Shape{n}});
  std::vector<Tensor> inputs;
  for (int length = 1; length <= 21; ++length)
    inputs.push_back(asarray(std::vector<float>(length, static_cast<float>(length))));
  const backends::Device& device = Device().backend();
  const auto before = device.statistics().compilations;
  for (int length = 1; length <= 20; ++length)
    EXPECT_EQ(average(inputs[length - 1]).item<float>(), length);
  EXPECT_EQ(device.statistics().compilations, before + 1);
  EXPECT_THAT([&] { average(inputs.back()); },
              ThrowsMessage<ShapeError>(HasSubstr("from 1 to 20")));
}

TEST(Jit, RefusesToReadWhileTracing) {
  const auto branch = jit([](const Tensor& x) { return x.item<float>() > 0 ? x : -x; });
  EXPECT_THROW(branch(numbered({})), std::logic_error);
}

}  // namespace
}  // namespace quorem
