#include "core/compiler/slots.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <stdexcept>
#include <unordered_map>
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

/// The free list of slots. A slot can be reused for any size that differs from its own by a
/// constant.
class UnusedSlots {
 public:
  explicit UnusedSlots(std::vector<Slot>& slots) : slots_(slots) {}

  void add(int slot) { like(slots_[slot].bytes).emplace(slots_[slot].bytes.offset(), slot); }

  /// The slot nearest in size, enlarged if need be. -1 if none can serve.
  int take(const Index& bytes) {
    std::multimap<int64_t, int>& candidates = like(bytes);
    if (candidates.empty()) return -1;
    const int64_t size = bytes.offset();
    auto best = candidates.lower_bound(size);
    if (best == candidates.end() ||
        (best != candidates.begin() && size - std::prev(best)->first < best->first - size)) {
      --best;
    }
    const int slot = candidates.extract(best).mapped();
    if (slots_[slot].bytes.offset() < size) slots_[slot].bytes = bytes;
    return slot;
  }

 private:
  std::multimap<int64_t, int>& like(const Index& bytes) { return unused_[bytes - bytes.offset()]; }

  std::vector<Slot>& slots_;
  std::unordered_map<Index, std::multimap<int64_t, int>> unused_;
};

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
  const std::vector<int> owner = fusion::owners_of(arrays, pipeline.arrays.size());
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
  // Temporaries reuse each other's slots, and outputs reuse those of donated inputs.
  UnusedSlots unused(result.slots);
  std::vector<int> spare;
  for (codegen::Kernel& kernel : kernels) {
    std::vector<int> finished;
    for (Memory& memory : kernel.memories) {
      if (memory.space != Memory::Space::Argument) continue;
      const int array = owner[memory.slot];
      if (slot_of[array] < 0) {
        const Index bytes = bytes_of(pipeline.arrays[array]);
        slot_of[array] =
            is_output[array] ? take_exact(result.slots, spare, bytes) : unused.take(bytes);
      }
      if (slot_of[array] < 0) add_slot(array, -1);
      memory.slot = slot_of[array];
      if (last_use[array] == &kernel && !is_output[array] &&
          std::ranges::count(finished, array) == 0) {
        finished.push_back(array);
      }
    }
    for (const int array : finished) {
      if (result.slots[slot_of[array]].input < 0) unused.add(slot_of[array]);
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
