#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <random>

#include "codegen/ir/block_layout.h"
#include "codegen/schedule/schedule.h"
#include "tests/codegen/generated/machine.h"

// Each target's dots, against the layouts, which tests/python/quantization holds to GGUF's values.

namespace quorem::codegen {
namespace {

constexpr int64_t kRows = 37;

/// Every other row has the largest products there are.
Elements random_blocks(const Layout& layout, int64_t rows, int64_t depth, uint64_t extreme) {
  std::mt19937 random(rows * layout.bytes);
  Elements bytes{DType::UInt8, {}};
  for (int64_t element = 0; element < rows * depth; element += layout.size) {
    const size_t start = bytes.elements.size();
    for (int byte = 0; byte < layout.bytes; ++byte) {
      bytes.elements.push_back(element / depth % 2 == 1 ? extreme : random() % 256);
    }
    // The high bytes of the float16s, which keep them near 1 or -1.
    bytes.elements[start + layout.scale.byte + 1] = 0x3c | (random() & 0x83);
    if (layout.offset) bytes.elements[start + layout.offset->byte + 1] = 0x3c | (random() & 0x83);
  }
  return bytes;
}

std::vector<double> decode(const Layout& layout, const Elements& bytes) {
  std::vector<double> values;
  for (size_t start = 0; start < bytes.elements.size(); start += layout.bytes) {
    const auto byte = [&](int number) { return bytes.elements[start + number]; };
    for (int element = 0; element < layout.size; ++element) {
      const auto integer = [&](const Field& field) {
        int bits = 0;
        int width = 0;
        for (const Bits& part : field.parts) {
          const uint64_t shifted =
              byte(layout.at(part.byte, element)) >> layout.at(part.shift, element);
          bits |= static_cast<int>(shifted % (1U << part.count)) << width;
          width += part.count;
        }
        return width == 0 ? 1 : (bits ^ field.flipped_bits()) - field.zero;
      };
      const auto real = [&](const Coefficient& own) {
        const Literal half{DType::Float16, byte(own.byte) | (byte(own.byte + 1) << 8)};
        return own.factor * half.to_double() * integer(own.multiplier);
      };
      values.push_back((real(layout.scale) * integer(layout.quant)) +
                       (layout.offset ? real(*layout.offset) : 0));
    }
  }
  return values;
}

struct Product {
  int64_t depth = 0;
  std::vector<double> weights;
  std::vector<double> activations;
  int output = -1;
};

Product add_product(Program& program, Pipeline& pipeline, BlockFormat format, int64_t tokens) {
  ExpressionPool& pool = pipeline.pool;
  Product product{.depth = int64_t{2} * block_size(format)};
  const Index term = pool.loop("r", product.depth);
  const auto factor = [&](BlockFormat own, const Index& row, int64_t rows, uint64_t extreme,
                          std::vector<double>& values) {
    const Elements bytes = random_blocks(layout_of(own), rows, product.depth, extreme);
    values = decode(layout_of(own), bytes);
    pipeline.add_array(DType::UInt8, {std::ssize(bytes.elements)});
    return pool.decode(own, program.input(bytes), row * product.depth + term);
  };
  std::vector<Index> loops = {pool.loop("i", kRows)};
  if (tokens > 1) loops.insert(loops.begin(), pool.loop("i", tokens));
  const Index token = tokens > 1 ? loops.front() : 0;
  const uint64_t largest = format == BlockFormat::Q8_0 ? 0x7f : 0xff;
  const Expression left = factor(BlockFormat::Q8_0, token, tokens, 0x80, product.activations);
  const Expression right = factor(format, loops.back(), kRows, largest, product.weights);
  product.output = program.output(DType::Float32, tokens * kRows);
  pipeline.add_array(DType::Float32, {tokens, kRows});
  const Expression sum = pool.reduce(
      Operation::Add, {term}, pool.apply(Operation::Multiply, DType::Float32, {left, right}));
  pipeline.stages.push_back({.definitions = {{product.output, loops, {token, loops.back()}, sum}}});
  return product;
}

void check(const Product& product, const Elements& found) {
  for (size_t point = 0; point < found.elements.size(); ++point) {
    double sum = 0;
    double size = 0;
    for (int64_t k = 0; k < product.depth; ++k) {
      const double term = product.activations[(point / kRows * product.depth) + k] *
                          product.weights[(point % kRows * product.depth) + k];
      sum += term;
      size += std::abs(term);
    }
    ASSERT_NEAR(found[point].to_double(), sum, 5e-7 * size) << "in cell " << point;
  }
}

bool has_vnni() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

/// One compiler for each way of taking a dot, and machine code for each too.
std::vector<Machine> dotting_machines() {
  std::vector<Machine> all;
  for (Machine machine : machines()) {
    const bool is_clang = machine.emitter == Emitter::Clang;
    const bool is_avx512 = machine.instructions == InstructionSet::Avx512;
    const bool has_extension = is_avx512 || machine.instructions == InstructionSet::Neon;
    if (machine.emitter == Emitter::MachineCode) {
      all.push_back(machine);
      machine.dots_bytes = true;
      if (is_avx512) all.push_back(machine);
    } else if (has_extension || is_clang == (machine.instructions == InstructionSet::Sse2)) {
      machine.dots_bytes = has_extension && !is_clang && (!is_avx512 || has_vnni());
      all.push_back(machine);
    }
  }
  return all;
}

class BlockProducts : public MachineTest {};
INSTANTIATE_TEST_SUITE_P(, BlockProducts, testing::ValuesIn(dotting_machines()),
                         testing::PrintToStringParamName());

TEST_P(BlockProducts, AreExactSumsOfTheLayoutsValues) {
  Program program(GetParam());
  Pipeline pipeline({});
  const auto other = [&](int turn) {
    using enum BlockFormat;
    constexpr std::array kOthers{Q4_0, Q4_K, Q5_0, Q6_K, Q4_1, Q5_K, Q5_1};
    return kOthers.at(rotate({0, 1, 2, 3, 4, 5, 6}, turn));
  };
  const std::array products = {add_product(program, pipeline, BlockFormat::Q8_0, 3),
                               add_product(program, pipeline, other(0), 1),
                               add_product(program, pipeline, other(1), 3)};
  const size_t named = pipeline.arrays.size();
  for (const Kernel& kernel : schedule(pipeline, program.target())) {
    EXPECT_THAT(kernel.name, testing::ContainsRegex("^(activations|block_product)_"));
    program.add_kernel(kernel);
  }
  for (const Array& added : std::span(pipeline.arrays).subspan(named)) {
    program.output(added.dtype, symbolic::element_count(added.shape).offset());
  }
  program.run();
  for (const Product& product : products) check(product, program[product.output]);
}

}  // namespace
}  // namespace quorem::codegen
