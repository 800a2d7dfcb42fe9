#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>

#include "codegen/ir/dtypes.h"
#include "codegen/ir/reference.h"
#include "codegen/math/arithmetic.h"
#include "tests/codegen/generated/numerics.h"

namespace quorem::codegen {
namespace {

using enum Operation;

struct Case {
  Operation operation;
  DType result;
  /// Stands in for the second operand.
  std::optional<Literal> constant;
};

std::vector<Case> cases_for(DType dtype) {
  std::vector<Case> cases;
  for (const Operation operation : kOperations) {
    if (traits(operation).result == OperationTraits::Result::Chosen) continue;
    // Half types share float32's math functions, so one of them shows that they get there.
    if (is_half(dtype) && is_approximate(operation, dtype) && operation != Exp) continue;
    if (accepts(operation, dtype))
      cases.push_back({operation, is_comparison(operation) ? DType::Bool : dtype});
  }
  for (const DType other : kDTypes) {
    cases.push_back({Cast, other});
    if (itemsize(other) == itemsize(dtype) && other != DType::Bool && dtype != DType::Bool) {
      cases.push_back({Bitcast, other});
    }
  }
  if (dtype == DType::Bool) return cases;
  for (const int exponent : {0, 3})
    cases.push_back({Power, dtype, Literal::from_integer(dtype, exponent)});
  if (is_floating(dtype)) cases.push_back({Power, dtype, Literal::from_integer(dtype, -1)});
  for (const Operation operation : {Maximum, Minimum}) {
    cases.push_back({operation, dtype, Literal::from_integer(dtype, 0)});
  }
  if (is_integer(dtype)) cases.push_back({FloorDivide, dtype, Literal::from_integer(dtype, 0)});
  return cases;
}

/// Every pair of edge values and then random ones, with what each case must give for them.
struct Table {
  explicit Table(DType dtype) : left{dtype}, right{dtype}, cases(cases_for(dtype)) {
    for (const uint64_t a : edge_values(dtype)) {
      for (const uint64_t b : edge_values(dtype)) {
        left.elements.push_back(a);
        right.elements.push_back(b);
      }
    }
    std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
    const size_t size = (left.elements.size() + 1536) / 256 * 256;
    for (Elements* array : {&left, &right, &choice}) {
      while (array->elements.size() < size)
        array->elements.push_back(random_value(array->dtype, random));
    }
    for (const Case& one : cases) {
      std::vector<uint64_t>& row = expected.emplace_back();
      if (is_approximate(one.operation, dtype)) continue;
      for (size_t k = 0; k < size; ++k) {
        row.push_back(
            reference_result(one.operation, one.result,
                             operands(one, choice[k], left[k], one.constant.value_or(right[k])))
                .bits);
      }
    }
  }

  template <typename Operand>
  static std::vector<Operand> operands(const Case& one, Operand choice, Operand a, Operand b) {
    if (arity(one.operation) == 1) return {a};
    return arity(one.operation) == 2 ? std::vector{a, b} : std::vector{choice, a, b};
  }

  void check(size_t number, const Elements& actual, int lanes) const {
    const Case& one = cases[number];
    if (actual.elements == expected[number]) return;
    for (size_t k = 0; k < actual.elements.size(); ++k) {
      const Literal second = one.constant.value_or(right[k]);
      const double x = left[k].to_double();
      const double y = second.to_double();
      const bool is_right =
          expected[number].empty()
              ? ulp_error(one.operation, actual[k], reference_value(one.operation, x, y), x, y) <=
                    (is_half(one.result) ? 0.501 : 4)
              : same(actual[k], {one.result, expected[number][k]});
      ASSERT_TRUE(is_right) << to_string(one.operation) << " of "
                            << to_string(Type{left.dtype, lanes}) << " " << to_string(left[k])
                            << " and " << to_string(second) << " gave " << to_string(one.result)
                            << " " << to_string(actual[k]);
    }
  }

  Elements left;
  Elements right;
  Elements choice{DType::Bool};
  std::vector<Case> cases;
  std::vector<std::vector<uint64_t>> expected;
};

const Table& table_for(DType dtype) {
  static std::map<DType, Table> tables;
  return tables.try_emplace(dtype, dtype).first->second;
}

using Operations = MachineTest;
QUOREM_ON_EACH_MACHINE(Operations);

TEST_P(Operations, GiveNumPysValues) {
  Program program(GetParam());
  const int bytes = program.target().vector_bytes;
  std::map<DType, std::pair<int, int>> first_output_and_lanes;
  for (const DType dtype : kDTypes) {
    const Table& table = table_for(dtype);
    const int lanes = rotate({1, bytes / 4, 2, bytes / 8, bytes / 2}, static_cast<int>(dtype));
    const size_t size = table.left.elements.size();
    const int left = program.input(table.left);
    const int right = program.input(table.right);
    const int choice = program.input(table.choice);
    first_output_and_lanes[dtype] = {choice + 1, lanes};
    program.add_kernel(
        static_cast<int64_t>(size) / lanes, [&](Builder& builder, const Index& task) {
          const auto load = [&](int slot) {
            return builder.load(program.at(slot, lanes * task), lanes);
          };
          const Values loaded{load(choice), load(left), load(right)};
          for (const Case& one : table.cases) {
            const Value second = one.constant ? builder.constant(*one.constant) : loaded[2];
            const Value result = compute(builder, one.operation, one.result,
                                         Table::operands(one, loaded[0], loaded[1], second));
            builder.store(program.at(program.output(one.result, size), lanes * task), result);
          }
        });
  }
  program.run();
  for (const auto& [dtype, placement] : first_output_and_lanes) {
    const Table& table = table_for(dtype);
    for (size_t k = 0; k < table.cases.size(); ++k) {
      table.check(k, program[placement.first + static_cast<int>(k)], placement.second);
    }
  }
}

TEST_P(Operations, ConvertEveryHalfAndEveryTieBetweenTwo) {
  Program program(GetParam());
  const int lanes = program.target().vector_bytes / 4;
  constexpr size_t kCount = 1 << 16;
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    Elements halves{half};
    for (uint64_t bits = 0; bits < kCount; ++bits) halves.elements.push_back(bits);
    const int input = program.input(halves);
    program.add_kernel(kCount / lanes, [&](Builder& builder, const Index& task) {
      const auto store = [&](Value value) {
        builder.store(program.at(program.output(value.type.dtype, kCount), lanes * task), value);
      };
      const Value x = builder.load(program.at(input, lanes * task), lanes);
      const Value bits = builder.bitcast(x, DType::UInt16);
      const Value next = builder.apply(Opcode::Add, {bits, builder.constant({DType::UInt16, 1})});
      const Value low = compute(builder, Cast, DType::Float32, {x});
      const Value high = compute(builder, Cast, DType::Float32, {builder.bitcast(next, half)});
      const Value gap = builder.apply(Opcode::Subtract, {high, low});
      const Value middle =
          builder.apply(Opcode::MultiplyAdd,
                        {gap, builder.constant(Literal::from_double(DType::Float32, 0.5)), low});
      store(low);
      store(compute(builder, Cast, half, {middle}));
    });
  }
  program.run();
  for (const int input : {0, 3}) {
    const DType half = program[input].dtype;
    const uint64_t largest = Literal::from_double(half, HUGE_VAL).bits - 1;
    for (uint64_t bits = 0; bits < kCount; ++bits) {
      const Literal wide = Literal::from_double(DType::Float32, Literal{half, bits}.to_double());
      ASSERT_TRUE(same(program[input + 1][bits], wide)) << to_string(half) << " " << bits;
      if ((bits & 0x7fff) < largest) {
        ASSERT_EQ(program[input + 2].elements[bits], bits + (bits % 2)) << to_string(half);
      }
    }
  }
}

TEST_P(Operations, MixScalarsWithVectors) {
  Program program(GetParam());
  const int lanes = program.target().vector_bytes / 4;
  std::mt19937_64 random(1);
  std::vector<std::pair<Operation, int>> cases;
  for (const DType dtype : {DType::Int32, DType::Float32}) {
    for (const Operation operation : {Remainder, dtype == DType::Int32 ? Power : Maximum}) {
      Elements values{dtype};
      while (values.elements.size() < 64) values.elements.push_back(random_value(dtype, random));
      const int input = program.input(values);
      cases.emplace_back(operation, input);
      program.add_kernel(64 / lanes, [&](Builder& builder, const Index& task) {
        const Value scalar = builder.load(program.at(input, task));
        const Value vector = builder.load(program.at(input, lanes * task), lanes);
        for (const Values& operands : {Values{scalar, vector}, Values{vector, scalar}}) {
          builder.store(program.at(program.output(dtype, 64), lanes * task),
                        compute(builder, operation, dtype, operands));
        }
      });
    }
  }
  program.run();
  for (const auto& [operation, input] : cases) {
    const Elements& x = program[input];
    for (size_t k = 0; k < 64; ++k) {
      EXPECT_TRUE(same(program[input + 1][k],
                       reference_result(operation, x.dtype, std::array{x[k / lanes], x[k]})));
      EXPECT_TRUE(same(program[input + 2][k],
                       reference_result(operation, x.dtype, std::array{x[k], x[k / lanes]})));
    }
  }
}

}  // namespace
}  // namespace quorem::codegen
