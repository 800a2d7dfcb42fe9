#include "codegen/schedule/cpu/adjustments.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "backends/cpu/cpu_device.h"
#include "core/ir/interpreter/interpreter.h"
#include "core/runtime/compiled_plan.h"
#include "core/runtime/realize.h"
#include "core/tensor/reads.h"
#include "quorem/quorem.h"

namespace quorem::codegen {
namespace {

/// Sums of products of these are exact in any order.
Tensor small_numbers(const Shape& shape) {
  std::vector<float> values(symbolic::element_count(shape).offset());
  std::minstd_rand random(values.size());
  for (float& value : values) value = static_cast<float>(random() % 7) - 3;
  return asarray(values, shape);
}

/// Each adjustment goes into the first of these where it undoes no other.
std::vector<Target> adjusted(const Target& base) {
  std::vector<std::vector<Adjustment>> groups;
  const auto apply = [&](const auto& group) {
    Target target = base;
    for (const Adjustment& adjustment : group) adjustment.apply(target);
    return target;
  };
  for (const Adjustment& adjustment : adjustments()) {
    auto group = std::ranges::find_if(groups, [&](std::vector<Adjustment> others) {
      others.push_back(adjustment);
      const Target forwards = apply(others);
      std::ranges::reverse(others);
      return forwards == apply(others);
    });
    if (group == groups.end()) group = groups.emplace(group);
    group->push_back(adjustment);
  }
  std::vector<Target> targets(groups.size());
  std::ranges::transform(groups, targets.begin(), apply);
  return targets;
}

TEST(Adjustments, AllGiveTheInterpretersValues) {
  const std::vector<Tensor> results = {
      matmul(small_numbers({35, 601}), small_numbers({601, 67})),
      matmul(small_numbers({3, 131}), small_numbers({131, 269})),
      matmul(small_numbers({269, 131}), small_numbers({131, 3})),
      matmul(small_numbers({269, 131}), small_numbers({131})),
      sum(small_numbers({131, 269}), 0),
      nn::conv2d(small_numbers({1, 37, 7, 8}), small_numbers({32, 37, 3, 3})),
  };
  const graph::FlatGraph flat = runtime::snapshot(reads::nodes_of(results));
  const auto inputs = runtime::input_buffers(flat);
  const auto expected = interpreter::run(flat.program, inputs, flat.parameters);

  // On such a machine, these are large.
  Target base = backends::cpu::detect_target();
  base.level2_bytes = int64_t{128} << 10;
  base.task_work = int64_t{1} << 12;
  for (const Target& target : adjusted(base)) {
    const auto device = backends::cpu::make_device({.target = target});
    const auto found = planning::CompiledPlan(flat.program, *device).run(inputs, flat.parameters);
    for (size_t number = 0; number < results.size(); ++number) {
      const auto values = [&](const backends::BufferPointer& buffer) {
        std::vector<float> read(expected[number]->size() / sizeof(float));
        buffer->read(std::as_writable_bytes(std::span(read)));
        return read;
      };
      EXPECT_EQ(values(found[number]), values(expected[number])) << "in result " << number;
    }
  }
}

}  // namespace
}  // namespace quorem::codegen
