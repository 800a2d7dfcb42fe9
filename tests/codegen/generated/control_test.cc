#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "codegen/math/number.h"
#include "tests/codegen/generated/machine.h"

namespace quorem::codegen {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

Elements array_of(DType dtype, int size, const std::function<int64_t(int)>& element) {
  Elements array{dtype};
  for (int k = 0; k < size; ++k)
    array.elements.push_back(Literal::from_integer(dtype, element(k)).bits);
  return array;
}

int64_t floored(int64_t n, int64_t d) {
  return std::llround(std::floor(static_cast<double>(n) / static_cast<double>(d)));
}

using Control = MachineTest;
QUOREM_ON_EACH_MACHINE(Control);

TEST_P(Control, IndicesRoundDownAndSurviveAnEmptyAxis) {
  Program program(GetParam());
  const Index size = Index::variable("*/ #error a user's name", 0, 100);
  const Index empty = Index::variable("int", 0, 100);
  program.add_size(size, 6);
  program.add_size(empty, 0);
  const int output = program.output(DType::Int64, size_t{41} * 7);
  program.add_kernel(41, [&](Builder& builder, const Index& task) {
    const Index i = task - 20;
    int k = 0;
    for (const Value value :
         {builder.index(floor_divide(i, 7)), builder.index(remainder(i, 8)),
          builder.index(floor_divide(i, size)), builder.index(floor_divide(task, 3) * size),
          builder.index(minimum(maximum(i, -size), 3)),
          builder.apply(Opcode::Select,
                        {builder.condition(less(i, size) & less_equal(-2, i) & less(i, 5)),
                         builder.index(1), builder.index(0)}),
          builder.apply(Opcode::Select,
                        {builder.condition(less(task, empty)),
                         builder.index(floor_divide(task, empty)), builder.index(-1)})}) {
      builder.store(program.at(output, (7 * task) + k++), value);
    }
  });
  EXPECT_THAT(program.source(), testing::Not(HasSubstr("user")));
  program.run();
  for (int64_t task = 0; task < 41; ++task) {
    const int64_t i = task - 20;
    const auto first = program[output].elements.begin() + (7 * task);
    EXPECT_THAT(std::vector<int64_t>(first, first + 7),
                ElementsAre(floored(i, 7), i - (8 * floored(i, 8)), floored(i, 6), task / 3 * 6,
                            std::clamp<int64_t>(i, -6, 3), i >= -2 && i < 5, -1));
  }
}

TEST_P(Control, QuotientsLeaveLoopsThatTheyDoNotDependOn) {
  Program program(GetParam());
  const Index empty = Index::variable("n", 0, 100);
  program.add_size(empty, 0);
  const int output = program.output(DType::Int64, 40);
  program.add_kernel(10, [&](Builder& builder, const Index& task) {
    const Index row = Index::variable("r", -5, 4);
    const Index j = Index::variable("j", 0, 3);
    builder.bind(row, builder.index(task - 5));
    builder.loop(j, {}, [&](const Values&) {
      const auto store = [&](const Index& index) {
        builder.store(program.at(output, (4 * task) + j), builder.index(index));
        return Values{};
      };
      // Outside their branches, the first may divide by zero and the second a negative number.
      builder.branch(less(0, empty), [&] { return store(floor_divide(task, empty)); }, {});
      return builder.branch(
          less_equal(0, row), [&] { return store(floor_divide(row, 3) + j); },
          [&] { return store(floor_divide(row, 3) + floor_divide(row, 5) - j); });
    });
  });
  const std::string source = program.source();
  EXPECT_THAT(source, HasSubstr("int64 r = task - 5;"));
  EXPECT_THAT(source.substr(source.find("for (int64 j")), testing::Not(ContainsRegex("divide|/")));
  program.run();
  const auto expected = [](int k) {
    const int row = (k / 4) - 5;
    return floored(row, 3) + (row >= 0 ? k % 4 : -1 - (k % 4));
  };
  EXPECT_EQ(program[output].elements, array_of(DType::Int64, 40, expected).elements);
}

TEST_P(Control, LoopsCarryValuesAllAtOnce) {
  Program program(GetParam());
  const int lanes = program.target().vector_bytes / 2;
  const int output = program.output(DType::Int32, size_t{12} * lanes);
  program.add_kernel(12, [&](Builder& builder, const Index& task) {
    const auto integer = [&](uint64_t value) {
      return builder.constant({DType::Int32, value}, lanes);
    };
    // The name is also the task's, and the loop is empty for the first two tasks.
    const Values pair = builder.loop(
        Index::variable("t", 2, task), {integer(1), integer(0)},
        [&](Values last) { return Values{builder.apply(Opcode::Add, last), last[0]}; });
    builder.store(program.at(output, lanes * task), pair[0]);
  });
  program.run();
  const std::vector<int> fibonacci{1, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  EXPECT_EQ(program[output].elements, array_of(DType::Int32, 12 * lanes, [&](int k) {
                                        return fibonacci[k / lanes];
                                      }).elements);
}

TEST_P(Control, MasksOfDifferentWidthsMeetAndCrossBlocks) {
  Program program(GetParam());
  const int bytes = program.target().vector_bytes;
  const std::vector<int> widths{2, bytes / 4, bytes, 2 * bytes};
  for (const int lanes : widths) {
    // Task t has its one wide match in lane t, and the last task has none.
    const int tasks = lanes + 1;
    const int wide = program.input(array_of(DType::Float64, lanes, [](int k) { return k; }));
    const int narrow = program.input(array_of(DType::Int8, lanes, [](int k) { return k % 3; }));
    const int masks = program.output(DType::Bool, static_cast<size_t>(tasks) * lanes);
    const int found = program.output(DType::Bool, tasks);
    program.add_kernel(tasks, [&](Builder& builder, const Index& task) {
      const Number x(builder, builder.load(program.at(wide, 0), lanes));
      const Number is_third = x.with(builder.load(program.at(narrow, 0), lanes)) == 0;
      const Number matches = x == x.with(builder.index(task)).convert(DType::Float64);
      const Value any = builder.apply(Opcode::Any, {matches.value()});
      const Values flipped =
          builder.loop(Index::variable("k", 0, 2), {is_third.value()}, [&](Values last) {
            return builder.branch(
                any, [&] { return Values{(matches ^ x.with(last[0])).value()}; },
                [&] { return Values{select(is_third, matches, ~is_third).value()}; });
          });
      builder.store(program.at(masks, lanes * task), flipped[0]);
      builder.store(program.at(found, task), any);
    });
  }
  program.run();
  int slot = 0;
  for (const int lanes : widths) {
    const auto mask = [&](int k) {
      return (k % lanes % 3 == 0) != (k / lanes == lanes || k / lanes == k % lanes);
    };
    EXPECT_EQ(program[slot + 2].elements,
              array_of(DType::Bool, (lanes + 1) * lanes, mask).elements);
    EXPECT_EQ(program[slot + 3].elements,
              array_of(DType::Bool, lanes + 1, [&](int k) { return k < lanes; }).elements);
    slot += 4;
  }
}

TEST_P(Control, OnlyMultiplyAddIsFused) {
  Program program(GetParam());
  const int input = program.input(array_of(DType::Float32, 16, [](int) { return 4097; }));
  const int output = program.output(DType::Float32, 96);
  program.add_kernel(1, [&](Builder& builder, const Index&) {
    int address = 0;
    for (const int lanes : {1, 2, 16}) {
      const Number x(builder, builder.load(program.at(input, 0), lanes));
      for (const Number result : {x * x - 16785408, multiply_add(x, x, -16785408)}) {
        builder.store(program.at(output, 16 * address++), result.value());
      }
    }
  });
  program.run();
  for (size_t k = 0; k < 96; k += 32) {
    EXPECT_EQ(program[output][k].to_double(), 0);
    EXPECT_EQ(program[output][k + 16].to_double(), program.target().fused_multiply_add ? 1 : 0);
  }
}

/// The instructions from the first that contains `word` to the last.
std::string span_of(const std::string& assembly, const std::string& word) {
  const size_t first = assembly.find(word);
  return first == std::string::npos
             ? ""
             : assembly.substr(first, assembly.rfind(word) + word.size() - first);
}

TEST_P(Control, ARegisterTileNeverTouchesTheStack) {
  Program program(GetParam());
  const int lanes = program.target().vector_bytes / 4;
  const int columns = program.target().vector_registers == 32 ? 4 : 2;
  const int rows = program.target().fused_multiply_add ? 6 : 4;
  const int left = program.input(array_of(DType::Float32, 50 * rows, [](int k) { return k % 7; }));
  const int right =
      program.input(array_of(DType::Float32, 50 * columns * lanes, [](int k) { return k % 11; }));
  const int output = program.output(DType::Float32, static_cast<size_t>(rows) * columns * lanes);
  program.add_kernel(1, [&](Builder& builder, const Index&) {
    const Index k = Index::variable("k", 0, 49);
    const Values zeros(static_cast<size_t>(rows) * columns,
                       builder.constant({DType::Float32, 0}, lanes));
    const Values tile = builder.loop(k, zeros, [&](Values sums) {
      Values row;
      for (int j = 0; j < columns; ++j)
        row.push_back(builder.load(program.at(right, ((columns * k) + j) * lanes), lanes));
      for (int i = 0; i < rows; ++i) {
        const Value scalar = builder.load(program.at(left, (rows * k) + i));
        for (int j = 0; j < columns; ++j) {
          Value& sum = sums[(i * columns) + j];
          sum = builder.apply(Opcode::MultiplyAdd, {scalar, row[j], sum});
        }
      }
      return sums;
    });
    for (int n = 0; n < rows * columns; ++n) builder.store(program.at(output, n * lanes), tile[n]);
  });
  program.run();
  const int width = columns * lanes;
  const auto product = [&](int n) {
    int sum = 0;
    for (int k = 0; k < 50; ++k)
      sum += ((k * rows) + (n / width)) % 7 * (((k * width) + (n % width)) % 11);
    return sum;
  };
  EXPECT_EQ(program[output].elements, array_of(DType::Float32, rows * width, product).elements);

  const bool is_neon = GetParam().instructions == InstructionSet::Neon;
  const char* on_x86 = program.target().fused_multiply_add ? "vfmadd" : "mulps";
  const std::string loop = span_of(program.assembly(), is_neon ? "fmla" : on_x86);
  EXPECT_NE(loop, "");
  EXPECT_THAT(loop, testing::Not(ContainsRegex("\\(%r[sb]p\\)|\\[sp")));
}

TEST_P(Control, AComparisonFeedsItsSelectDirectly) {
  Program program(GetParam());
  const int lanes = program.target().vector_bytes / 4;
  const int data = program.output(DType::Float32, lanes);
  program.add_kernel(1, [&](Builder& builder, const Index&) {
    const Number x(builder, builder.load(program.at(data, 0), lanes));
    builder.store(program.at(data, 0), select(x < 3, x * x, x + 1).value());
  });
  EXPECT_THAT(program.assembly(),
              testing::Not(ContainsRegex("pack|pmov|pextr|ternlog|comiss|xtn|fcmpe?\\s")));
}

Program program_storing(const std::function<Index(const Index&)>& index) {
  Program program({});
  const int output = program.output(DType::Int64, 1000);
  program.add_kernel(1000, [&](Builder& builder, const Index& task) {
    builder.store(program.at(output, task), builder.index(index(task)));
  });
  return program;
}

TEST(Indices, DivideCheaplyWhenTheyCannotBeNegative) {
  const auto source = [](int offset, int divisor) {
    return program_storing([&](const Index& task) { return floor_divide(task + offset, divisor); })
        .source();
  };
  EXPECT_THAT(source(0, 7), HasSubstr("= (uint64)task / 7;"));
  EXPECT_THAT(source(0, 8), HasSubstr("= task >> 3;"));
  EXPECT_THAT(source(0, 7), testing::Not(HasSubstr("floor_divide")));
}

TEST(Indices, PrintWhatTheyShareOnce) {
  const Program program = program_storing([](Index index) {
    for (int depth = 0; depth < 30; ++depth)
      index = minimum(index, 500) + maximum(index, 700) - 600;
    return index;
  });
  EXPECT_LT(program.source().size(), 100'000);
}

}  // namespace
}  // namespace quorem::codegen
