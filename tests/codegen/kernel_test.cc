#include <gmock/gmock.h>

#include <cmath>
#include <stdexcept>

#include "codegen/emit/c/c_emitter.h"
#include "codegen/ir/kernel/builder.h"
#include "codegen/math/arithmetic.h"

namespace quorem::codegen {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class KernelTest : public testing::Test {
 protected:
  Value real(double value) { return builder.constant(Literal::from_double(DType::Float32, value)); }
  Kernel finish() { return builder.finish("example", {size}, task); }

  void expect_invalid(const std::string& problem) {
    EXPECT_THAT([&] { finish(); }, ThrowsMessage<std::logic_error>(HasSubstr(problem)));
  }

  Builder builder{Target::of(InstructionSet::Avx2)};
  Index size = Index::variable("n", 1, 64);
  Index task = Index::variable("t", 0, 9);
  Index i = Index::variable("i", 0, size - 1);
  int spare = builder.declare({Memory::Space::Scratch, DType::Int8, 100});
  int data = builder.declare({Memory::Space::Argument, DType::Float32, 1000, 3});
};

TEST_F(KernelTest, PrintsOnlyWhatAStoreNeeds) {
  builder.load({spare, 0});
  const Values zeros(3, builder.broadcast(real(0), 8));
  const Values sums = builder.loop(i, zeros, [&](Values last) {
    const Value x = builder.load({data, 8 * i, LaneRange{0, size}}, 8);
    // The first is stored, the second only feeds the first, and the third feeds only itself.
    return Values{builder.apply(Opcode::Add, {last[0], last[1]}), x,
                  builder.apply(Opcode::Multiply, {last[2], x})};
  });
  builder.branch(less(task, 2), [&] { return Values{real(1)}; }, [&] { return Values{real(2)}; });
  builder.branch(less(task, 5),
                 [&] {
                   builder.stream({data, 8 * task, LaneRange{-task, 8}}, sums[0]);
                   return Values{};
                 },
                 {});
  EXPECT_EQ(to_string(finish()), R"(kernel example
size n in [1, 64]
m0: float32[1000] in slot 3
task t in [0, 9] {
  %0: float32x8 = constant 0.0
  %1: float32x8, %2: float32x8 = loop i in [0, n - 1] %0, %0 { |%3, %4|
    %5: float32x8 = load m0[8*i] lanes [0, n)
    %6: float32x8 = add %3, %4
    yield %6, %5
  }
  branch )" + to_string(less(task, 5)) +
                                     R"( {
    stream m0[8*t] %1
  }
}
)");
}

TEST_F(KernelTest, ReusesPureValuesOnlyWhileTheyAreInScope) {
  const Value x = builder.load({data, 0});
  EXPECT_NE(x, builder.load({data, 0}));
  EXPECT_NE(real(0.0), real(-0.0));
  const Value outer = builder.apply(Opcode::Add, {x, x});
  Value inner;
  builder.loop(i, {}, [&](const Values&) {
    EXPECT_EQ(builder.apply(Opcode::Add, {x, x}), outer);
    inner = builder.apply(Opcode::Multiply, {x, x});
    return Values{};
  });
  EXPECT_NE(builder.apply(Opcode::Multiply, {x, x}), inner);
}

TEST_F(KernelTest, BuildsOneSideOfADecidedBranch) {
  const auto one = [&] { return Values{real(1)}; };
  const auto two = [&] { return Values{real(2)}; };
  EXPECT_EQ(builder.branch(Predicate(), one, two), one());
  EXPECT_EQ(builder.branch(builder.condition(Predicate::never()), one, two), two());
}

TEST_F(KernelTest, PadsEachScratchArrayToACacheLine) {
  const int other = builder.declare({Memory::Space::Scratch, DType::Float32, 3});
  builder.store({other, 0}, builder.convert(builder.load({spare, 0}), DType::Float32));
  EXPECT_EQ(scratch_bytes(finish()), 128 + 64);
}

TEST_F(KernelTest, RefusesOperandsOfTwoTypes) {
  builder.store({data, 0}, builder.apply(Opcode::Add, {builder.index(task), real(1)}));
  expect_invalid("add cannot make float32 from (int64, float32)");
}

TEST_F(KernelTest, RefusesSignedDivision) {
  const Value x = builder.load({spare, 0});
  builder.store({spare, 0}, builder.apply(Opcode::Divide, {x, x}));
  expect_invalid("divide cannot make int8");
}

TEST_F(KernelTest, RefusesAStoreOfAnotherDType) {
  builder.store({spare, 0}, real(1));
  expect_invalid("a store has (float32) where it needs (int8)");
}

TEST_F(KernelTest, RefusesAValueThatLeftItsLoop) {
  Value inner;
  builder.loop(i, {}, [&](const Values&) {
    inner = builder.load({data, i});
    return Values{};
  });
  builder.store({data, 0}, inner);
  expect_invalid("a value is used out of scope");
}

TEST_F(KernelTest, RefusesAVariableOutsideItsLoop) {
  builder.store({data, i}, real(1));
  expect_invalid("variable i is used out of scope");
}

TEST_F(KernelTest, RefusesToShadowAVariable) {
  builder.bind(task, builder.index(1));
  expect_invalid("variable t is already in scope");
}

TEST_F(KernelTest, RefusesALoopThatChangesAType) {
  builder.store({data, 0}, builder.loop(i, {real(0)}, [&](const Values&) {
    return Values{builder.index(i)};
  })[0]);
  expect_invalid("a yield has (int64) where it needs (float32)");
}

TEST_F(KernelTest, RefusesALaneOutsideItsVector) {
  const Value x = builder.load({data, 0}, 2);
  builder.store({data, 0}, builder.shuffle(x, x, {0, 4}));
  expect_invalid("a lane is outside its vector");
}

TEST_F(KernelTest, RefusesANameThatIsNotAnIdentifier) {
  EXPECT_THROW(builder.finish("f() {} g", {}, task), std::logic_error);
}

TEST_F(KernelTest, RefusesOperandsThatAnOperationDoesNotTake) {
  EXPECT_THAT([&] { compute(builder, Operation::Exp, DType::Int64, {builder.index(1)}); },
              ThrowsMessage<std::logic_error>("exp does not take int64"));
  EXPECT_THAT([&] { compute(builder, Operation::Add, DType::Float32, {real(1)}); },
              ThrowsMessage<std::logic_error>("add takes 2 operands, not 1"));
}

// The expected bits are NumPy's and ml_dtypes'.
TEST(Literal, RoundsHalvesToEven) {
  EXPECT_EQ(Literal::from_double(DType::Float16, 2049).bits, 0x6800);
  EXPECT_EQ(Literal::from_double(DType::Float16, 2051).bits, 0x6802);
  EXPECT_EQ(Literal::from_double(DType::Float16, 65519).bits, 0x7bff);
  EXPECT_EQ(Literal::from_double(DType::Float16, -65520).bits, 0xfc00);
  EXPECT_EQ(Literal::from_double(DType::Float16, 0x1.8p-24).bits, 2);
  EXPECT_EQ(Literal::from_double(DType::BFloat16, 257).bits, 0x4380);
  EXPECT_EQ(Literal::from_double(DType::BFloat16, 259).bits, 0x4382);
}

TEST(Literal, SaturatesFloatsAndWrapsIntegers) {
  EXPECT_EQ(to_string(Literal::from_double(DType::Int8, -200)), "-128");
  EXPECT_EQ(to_string(Literal::from_double(DType::UInt64, 1e30)), "18446744073709551615");
  EXPECT_EQ(to_string(Literal::from_double(DType::Int32, NAN)), "0");
  EXPECT_EQ(to_string(Literal::from_integer(DType::Int8, 200)), "-56");
}

}  // namespace
}  // namespace quorem::codegen
