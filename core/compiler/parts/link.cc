#include "core/compiler/parts/link.h"

#include <string>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen/schedule/schedule.h"

namespace quorem::planning {
namespace {

using codegen::Kernel;
using codegen::Memory;

/// A part's program, fused and scheduled. Arrays that share memory use their owner's number.
struct Routine {
  std::vector<Kernel> kernels;
  std::vector<codegen::Array> arrays;
  std::vector<int> inputs;
  std::vector<int> outputs;
};

int add_copy(codegen::Pipeline& pipeline, int source) {
  const codegen::Array array = pipeline.arrays[source];
  codegen::Definition copy{.array = pipeline.add_array(array.dtype, array.shape)};
  for (const symbolic::Index& size : array.shape) {
    if (size != 1) copy.loops.push_back(pipeline.pool.loop("i", size));
    copy.coordinates.push_back(size != 1 ? copy.loops.back() : 0);
  }
  copy.value = pipeline.pool.load(array.dtype, source, copy.coordinates);
  pipeline.stages.push_back({.definitions = {copy}});
  return copy.array;
}

Routine make_routine(const graph::Program& program, const codegen::Target& target) {
  codegen::Pipeline pipeline(program.sizes);
  const fusion::Arrays arrays = fusion::fuse(program, target, pipeline);
  Routine routine;
  std::vector<bool> is_taken(pipeline.arrays.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    if (!std::holds_alternative<graph::Input>(program.steps[step].primitive)) continue;
    routine.inputs.push_back(arrays.of_step[step]);
    is_taken[arrays.of_step[step]] = true;
  }
  // Later parts assume that no two values share an array.
  for (const int output : program.outputs) {
    const int array = arrays.of_step[output];
    routine.outputs.push_back(is_taken[array] ? add_copy(pipeline, array) : array);
    is_taken[array] = true;
  }
  routine.kernels = schedule(pipeline, target);
  const std::vector<int> owners = fusion::owners_of(arrays, pipeline.arrays.size());
  for (int& output : routine.outputs) output = owners[output];
  for (Kernel& kernel : routine.kernels) {
    kernel.name.resize(kernel.name.rfind('_') + 1);
    for (Memory& memory : kernel.memories) {
      if (memory.space == Memory::Space::Argument) memory.slot = owners[memory.slot];
    }
  }
  routine.arrays = std::move(pipeline.arrays);
  return routine;
}

void append_call(const Routine& routine, const Part& part, codegen::Pipeline& pipeline,
                 Linked& linked) {
  std::vector<int>& of_step = linked.arrays.of_step;
  std::vector<int> numbers(routine.arrays.size(), -1);
  for (size_t k = 0; k < part.inputs.size(); ++k) {
    numbers[routine.inputs[k]] = of_step[part.inputs[k]];
  }
  const auto number_of = [&](int own) {
    const codegen::Array& array = routine.arrays[own];
    if (numbers[own] < 0) numbers[own] = pipeline.add_array(array.dtype, array.shape);
    return numbers[own];
  };
  for (Kernel kernel : routine.kernels) {
    absl::StrAppend(&kernel.name, linked.kernels.size());
    kernel.first_slot += static_cast<int>(linked.scalars.size());
    for (Memory& memory : kernel.memories) {
      if (memory.space == Memory::Space::Argument) memory.slot = number_of(memory.slot);
    }
    linked.kernels.push_back(std::move(kernel));
  }
  for (size_t k = 0; k < part.outputs.size(); ++k) {
    of_step[part.outputs[k]] = number_of(routine.outputs[k]);
  }
  linked.scalars.insert(linked.scalars.end(), part.scalars.begin(), part.scalars.end());
  linked.ends.push_back(static_cast<int>(linked.kernels.size()));
}

}  // namespace

Linked link_parts(const graph::Program& program, std::span<const Part> parts,
                  const codegen::Target& target, codegen::Pipeline& pipeline) {
  Linked linked;
  linked.arrays.of_step.reserve(program.steps.size());
  for (const graph::Step& step : program.steps) {
    const bool is_input = std::holds_alternative<graph::Input>(step.primitive);
    linked.arrays.of_step.push_back(is_input ? pipeline.add_array(step.dtype, step.shape) : -1);
  }
  std::unordered_map<const graph::Program*, Routine> routines;
  for (const Part& part : parts) {
    const auto [entry, is_new] = routines.try_emplace(part.program.get());
    if (is_new) entry->second = make_routine(*part.program, target);
    append_call(entry->second, part, pipeline, linked);
  }
  return linked;
}

}  // namespace quorem::planning
