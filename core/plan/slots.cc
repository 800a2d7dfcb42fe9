#include "core/plan/slots.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "quorem/errors.h"

namespace quorem::planning {

namespace {

using codegen::Memory;
using symbolic::Index;

Index bytes_of(const codegen::Array& array) {
  try {
    return symbolic::element_count(array.shape) * itemsize(array.dtype);
  } catch (const std::overflow_error&) {
    throw MemoryError(absl::StrCat("cannot allocate a ", std::string(to_string(array.dtype)),
                                   " tensor of shape ", symbolic::to_string(array.shape),
                                   ": its size in bytes overflows 64 bits"));
  }
}

/// Removes from `unused` the slot nearest in size, enlarged if need be. -1 if none can serve.
int reuse(std::vector<Slot>& slots, std::vector<int>& unused, const Index& bytes) {
  const auto mismatch = [&](int slot) {
    const Index difference = slots[slot].bytes - bytes;
    return difference.is_constant() ? std::abs(difference.offset()) : INT64_MAX;
  };
  const auto best = std::ranges::min_element(unused, {}, mismatch);
  if (best == unused.end() || mismatch(*best) == INT64_MAX) return -1;
  const int slot = *best;
  unused.erase(best);
  if (slots[slot].bytes.offset() < bytes.offset()) slots[slot].bytes = bytes;
  return slot;
}

/// Removes from `spare` a slot of just this size. -1 if there is none.
int take_exact(const std::vector<Slot>& slots, std::vector<int>& spare, const Index& bytes) {
  const auto found = std::find_if(spare.rbegin(), spare.rend(),
                                  [&](int slot) { return slots[slot].bytes == bytes; });
  if (found == spare.rend()) return -1;
  const int slot = *found;
  spare.erase(std::next(found).base());
  return slot;
}

}  // namespace

Slots assign_slots(const graph::Program& program, const codegen::Pipeline& pipeline,
                   const fusion::Arrays& arrays, std::span<codegen::Kernel> kernels) {
  // An array that takes another over comes after it, so each owner is known by the time it is
  // needed.
  std::vector<int> owner;
  for (size_t array = 0; array < pipeline.arrays.size(); ++array) {
    const int earlier = array < arrays.taken_over.size() ? arrays.taken_over[array] : -1;
    owner.push_back(earlier >= 0 ? owner[earlier] : static_cast<int>(array));
  }
  Slots result;
  std::vector<int> slot_of(owner.size(), -1);
  const auto add_slot = [&](int array, int input) {
    slot_of[array] = static_cast<int>(result.slots.size());
    result.slots.push_back({input, bytes_of(pipeline.arrays[array])});
  };
  std::vector<bool> is_donated(owner.size());
  for (size_t step = 0; step < program.steps.size(); ++step) {
    if (const auto* input = std::get_if<graph::Input>(&program.steps[step].primitive)) {
      add_slot(arrays.of_step[step], input->number);
      is_donated[arrays.of_step[step]] = input->donated;
    }
  }
  std::vector<bool> is_output(owner.size());
  for (const int output : program.outputs) is_output[owner[arrays.of_step[output]]] = true;

  std::vector<const codegen::Kernel*> last_use(owner.size());
  for (const codegen::Kernel& kernel : kernels) {
    for (const Memory& memory : kernel.memories) {
      if (memory.space == Memory::Space::Argument) last_use[owner[memory.slot]] = &kernel;
    }
  }
  // Temporaries take each other's slots, and outputs those of donated inputs.
  std::vector<int> unused;
  std::vector<int> spare;
  for (codegen::Kernel& kernel : kernels) {
    std::vector<int> finished;
    for (Memory& memory : kernel.memories) {
      if (memory.space != Memory::Space::Argument) continue;
      const int array = owner[memory.slot];
      if (slot_of[array] < 0) {
        const Index bytes = bytes_of(pipeline.arrays[array]);
        slot_of[array] = is_output[array] ? take_exact(result.slots, spare, bytes)
                                          : reuse(result.slots, unused, bytes);
      }
      if (slot_of[array] < 0) add_slot(array, -1);
      memory.slot = slot_of[array];
      if (last_use[array] == &kernel && !is_output[array] &&
          std::ranges::count(finished, array) == 0) {
        finished.push_back(array);
      }
    }
    for (const int array : finished) {
      if (result.slots[slot_of[array]].input < 0) unused.push_back(slot_of[array]);
      if (is_donated[array]) spare.push_back(slot_of[array]);
    }
  }
  for (const int output : program.outputs) {
    const int array = owner[arrays.of_step[output]];
    if (slot_of[array] < 0) add_slot(array, -1);
    result.slots[slot_of[array]].is_output = true;
    result.of_output.push_back(slot_of[array]);
  }
  return result;
}

}  // namespace quorem::planning
