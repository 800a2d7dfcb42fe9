#include <gmock/gmock.h>
#include <unistd.h>

#include <algorithm>
#include <numeric>

#include "codegen/ir/dtypes.h"
#include "tests/codegen/generated/numerics.h"

namespace quorem::codegen {
namespace {

using testing::HasSubstr;

Elements random_array(DType dtype, int64_t size) {
  std::mt19937_64 random(size);
  Elements array{dtype};
  while (std::ssize(array.elements) < size) array.elements.push_back(random_value(dtype, random));
  return array;
}

/// A copy of `count` elements through a vector that starts `before` lanes ahead of them.
struct MaskedCopy {
  MaskedCopy(Program& program, DType dtype, int lanes, int64_t size, int64_t start, int64_t before,
             int64_t count, bool is_constant)
      : source(program.input(random_array(dtype, size))),
        target(program.output(dtype, size)),
        seen(program.output(dtype, lanes)),
        expected_target(program[target]),
        expected_seen{dtype, std::vector<uint64_t>(lanes)} {
    for (int64_t lane = std::max<int64_t>(before, 0);
         lane < std::min<int64_t>(before + count, lanes); ++lane) {
      const uint64_t element = program[source].elements.at(start - before + lane);
      expected_target.elements.at(start - before + lane) = expected_seen.elements[lane] = element;
    }
    const int zero = program.add_parameter(0);
    program.add_kernel(1, [&](Builder& builder, const Index&) {
      const Index unknown = Index::variable("u", -1000, 1000);
      builder.bind(unknown, builder.parameter(DType::Int64, zero));
      const Index first = is_constant ? before : before + unknown;
      const auto masked = [&](int slot) {
        Location location = program.at(slot, start - before);
        location.mask = {first, first + count};
        return location;
      };
      const Value value = builder.load(masked(source), lanes);
      builder.store(masked(target), value);
      builder.store(program.at(seen, 0), value);
    });
  }

  int source;
  int target;
  int seen;
  Elements expected_target;
  Elements expected_seen;
};

using Memories = MachineTest;
QUOREM_ON_EACH_MACHINE(Memories);

TEST_P(Memories, MaskedLanesTouchNothingAndLoadAsZero) {
  Program program(GetParam());
  const int bytes = program.target().vector_bytes;
  std::vector<MaskedCopy> copies;
  int turn = 0;
  for (const DType dtype :
       {DType::Bool, DType::Int8, DType::Float16, DType::Float32, DType::Int64}) {
    const int whole = bytes / itemsize(dtype);
    for (const int lanes : {whole, rotate({1, 2, 2 * whole, 4}, turn++)}) {
      for (const bool is_constant : {false, true}) {
        // Over the end of a buffer, over the start of one, inside one, and wholly outside.
        copies.emplace_back(program, dtype, lanes, lanes - 1, 0, 0, lanes - 1, is_constant);
        copies.emplace_back(program, dtype, lanes, getpagesize() / itemsize(dtype), 0, 1, 300,
                            is_constant);
        copies.emplace_back(program, dtype, lanes, 200, 50, lanes / 4, lanes / 2, is_constant);
        copies.emplace_back(program, dtype, lanes, 1, 0, -300, 300, is_constant);
      }
    }
  }
  program.run();
  for (const MaskedCopy& copy : copies) {
    SCOPED_TRACE(to_string(
        Type{copy.expected_seen.dtype, static_cast<int>(copy.expected_seen.elements.size())}));
    EXPECT_EQ(program[copy.seen].elements, copy.expected_seen.elements);
    EXPECT_EQ(program[copy.target].elements, copy.expected_target.elements);
  }
}

TEST_P(Memories, StreamsAtEveryAlignment) {
  Program program(GetParam());
  const int bytes = program.target().vector_bytes;
  for (const auto& [dtype, lanes] : {std::pair(DType::Float32, bytes / 2),
                                     {DType::UInt8, bytes},
                                     {DType::Float64, 2},
                                     {DType::Float32, 2},
                                     {DType::Int16, 1}}) {
    // Each task is one element further out of line than the last.
    const int64_t size = int64_t{65} * (lanes + 1);
    const int source = program.input(random_array(dtype, size));
    const int target = program.output(dtype, size);
    program.add_kernel(65, [&, lanes = lanes](Builder& builder, const Index& task) {
      const Index start = (lanes + 1) * task;
      builder.stream(program.at(target, start), builder.load(program.at(source, start), lanes));
      builder.stream(program.at(target, start + lanes),
                     builder.load(program.at(source, start + lanes)));
    });
  }
  program.run();
  for (int source = 0; source < 10; source += 2) {
    EXPECT_EQ(program[source + 1].elements, program[source].elements);
  }
  if (GetParam().instructions != InstructionSet::Neon) {
    EXPECT_THAT(program.assembly(), testing::AllOf(HasSubstr("movntps"), HasSubstr("sfence")));
  }
}

TEST_P(Memories, ScratchArraysDoNotOverlap) {
  Program program(GetParam());
  const std::vector<DType> dtypes{DType::UInt8, DType::Float64, DType::Int16};
  for (const DType dtype : dtypes) program.input(random_array(dtype, 67));
  for (const DType dtype : dtypes) program.output(dtype, 67);
  program.add_kernel(1, [&](Builder& builder, const Index&) {
    const Index i = Index::variable("i", 0, 66);
    std::vector<int> scratch;
    scratch.reserve(dtypes.size());
    for (const DType dtype : dtypes)
      scratch.push_back(builder.declare({Memory::Space::Scratch, dtype, 67}));
    for (const bool fills : {true, false}) {
      builder.loop(i, {}, [&](const Values&) {
        for (int k = 0; k < 3; ++k) {
          const Location reversed{scratch[k], 66 - i};
          builder.prefetch(program.at(k, i + 1000));
          builder.store(fills ? reversed : program.at(k + 3, i),
                        builder.load(fills ? program.at(k, i) : reversed));
        }
        return Values{};
      });
    }
  });
  program.run();
  for (int k = 0; k < 3; ++k) EXPECT_EQ(program[k + 3].elements, program[k].elements);
}

TEST_P(Memories, ParametersAndConstantsKeepTheirBits) {
  Program program(GetParam());
  std::vector<std::pair<int, std::vector<uint64_t>>> expectations;
  for (const DType dtype : kDTypes) {
    program.add_kernel(1, [&](Builder& builder, const Index&) {
      const std::vector<uint64_t> values = edge_values(dtype);
      const int slot = program.output(dtype, 3 * values.size());
      std::vector<uint64_t> expected;
      for (const uint64_t bits : values) {
        const Index next = std::ssize(expected);
        builder.store(program.at(slot, next), builder.constant({dtype, bits}, 2));
        builder.store(program.at(slot, next + 2),
                      builder.parameter(dtype, program.add_parameter(bits)));
        expected.insert(expected.end(), 3, bits);
      }
      expectations.emplace_back(slot, expected);
    });
  }
  program.run();
  for (const auto& [slot, expected] : expectations) {
    EXPECT_EQ(program[slot].elements, expected) << to_string(program[slot].dtype);
  }
}

TEST_P(Memories, LanesMoveBetweenVectorsOfAnyWidth) {
  Program program(GetParam());
  const int bytes = program.target().vector_bytes;
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  std::vector<std::pair<int, std::vector<uint64_t>>> expectations;
  int turn = 0;
  for (const DType dtype :
       {DType::Bool, DType::UInt8, DType::BFloat16, DType::Float32, DType::Int64}) {
    for (const int lanes : {bytes / 4, rotate({2, bytes / 2, bytes, 4}, turn++)}) {
      const Elements data = random_array(dtype, int64_t{2} * lanes);
      const int source = program.input(data);
      const auto lane = static_cast<int>(random() % lanes);
      const int word = program.add_parameter(lane);
      program.add_kernel(1, [&](Builder& builder, const Index&) {
        const auto expect = [&](Value value, const std::vector<int>& picks) {
          const int slot = program.output(dtype, picks.size());
          builder.store(program.at(slot, 0), value);
          auto& expected = expectations.emplace_back(slot, 0).second;
          for (const int pick : picks) expected.push_back(data.elements[pick]);
        };
        const Value first = builder.load(program.at(source, 0), lanes);
        const Value second = builder.load(program.at(source, lanes), lanes);
        for (const int count : {lanes / 2, lanes, 2 * lanes}) {
          std::vector<int> picks(count);
          for (int& pick : picks) pick = static_cast<int>(random() % data.elements.size());
          expect(builder.shuffle(first, second, picks), picks);
        }

        const Index unknown = Index::variable("u", 0, lanes - 1);
        builder.bind(unknown, builder.parameter(DType::Int64, word));
        std::vector<int> inserted(lanes);
        std::iota(inserted.begin(), inserted.end(), 0);
        inserted[lane] += lanes;
        for (const Index& place : {Index(lane), unknown}) {
          expect(builder.insert(first, place, builder.extract(second, place)), inserted);
        }

        Values scalars;
        for (const int pick : inserted) scalars.push_back(builder.load(program.at(source, pick)));
        expect(builder.apply(Opcode::Build, scalars), inserted);
        expect(builder.broadcast(scalars[lane], lanes), std::vector(lanes, inserted[lane]));
      });
    }
  }
  program.run();
  for (const auto& [slot, expected] : expectations) {
    EXPECT_EQ(program[slot].elements, expected) << to_string(program[slot].dtype);
  }
}

}  // namespace
}  // namespace quorem::codegen
