#include "core/compiler/slots.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "codegen/ir/overloaded.h"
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
    // A small value that lives long would keep a large slot from the values that need one.
    if (bytes.is_constant() && best->first / 4 > size) return -1;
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

/// The commands as a line of events, each of which names some arrays, and the live ranges on it.
class LiveRanges {
 public:
  /// `slots` has a slot for each input, and -1 for the other arrays.
  LiveRanges(const std::vector<int>& owners, const std::vector<int>& slots,
             std::span<codegen::Kernel> kernels, Commands& commands)
      : last_use(owners.size()), is_swapped(owners.size()), owners_(owners), kernels_(kernels) {
    for (const int slot : slots) first_use_.push_back(slot >= 0 ? 0 : kNever);
    walk(commands);
  }

  /// Where each event holds its arrays' numbers.
  std::vector<std::vector<int*>> events;
  /// For each array that owns its memory.
  std::vector<size_t> last_use;
  std::vector<bool> is_swapped;

 private:
  static constexpr size_t kNever = std::numeric_limits<size_t>::max();

  void note(int& array) {
    events.back().push_back(&array);
    last_use[owners_[array]] = events.size() - 1;
    first_use_[owners_[array]] = std::min(first_use_[owners_[array]], events.size() - 1);
  }

  void walk(Commands& commands) {
    for (Command& command : commands) {
      events.emplace_back();
      std::visit(Overloaded{[&](command::Launch& launch) { walk(launch); },
                            [&](command::Swap& swap) {
                              for (int* array : {&swap.first, &swap.second}) {
                                note(*array);
                                is_swapped[owners_[*array]] = true;
                              }
                            },
                            [&](command::Call& call) {
                              for (int& array : call.slots) note(array);
                            },
                            [&](command::If& branch) {
                              note(branch.condition);
                              walk(branch.taken);
                              walk(branch.otherwise);
                            },
                            [&](auto& loop) { walk_loop(loop.carried, loop.body); }},
                 command.action);
    }
  }

  void walk(const command::Launch& launch) {
    for (codegen::Kernel& kernel : kernels_.subspan(launch.first, launch.last - launch.first)) {
      events.emplace_back();
      for (Memory& memory : kernel.memories) {
        if (memory.space == Memory::Space::Argument) note(memory.slot);
      }
    }
  }

  /// What a loop uses from before it lives until its end.
  void walk_loop(std::vector<int>& carried, Commands& body) {
    const size_t start = events.size() - 1;
    for (int& array : carried) note(array);
    walk(body);
    const size_t end = events.size();
    events.emplace_back();
    for (size_t event = start; event < end; ++event) {
      for (const int* array : events[event]) {
        if (first_use_[owners_[*array]] <= start) last_use[owners_[*array]] = end;
      }
    }
  }

  const std::vector<int>& owners_;
  std::span<codegen::Kernel> kernels_;
  std::vector<size_t> first_use_;
};

}  // namespace

Slots assign_slots(const graph::Program& program, const codegen::Pipeline& pipeline,
                   fusion::Arrays& arrays, std::span<codegen::Kernel> kernels, Commands& commands) {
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
  for (size_t number = 0; number < arrays.preparations.size(); ++number) {
    codegen::Preparation& preparation = arrays.preparations[number];
    add_slot(preparation.result, -1);
    result.slots.back().prepared = static_cast<int>(number);
    preparation.result = slot_of[preparation.result];
    for (int& array : preparation.arguments.arrays) array = slot_of[array];
  }
  std::vector<bool> is_output(owner.size());
  for (const int output : program.outputs) is_output[owner[arrays.of_step[output]]] = true;

  const LiveRanges ranges(owner, slot_of, kernels, commands);
  // Temporaries reuse each other's slots, outputs those of donated inputs, and swapped arrays those
  // of their own kind.
  UnusedSlots unused(result.slots);
  std::vector<int> spare;
  std::vector<int> spare_swapped;
  std::vector<std::vector<int>> finished(ranges.events.size());
  for (size_t event = 0; event < ranges.events.size(); ++event) {
    for (int* place : ranges.events[event]) {
      const int array = owner[*place];
      const bool is_swapped = ranges.is_swapped[array];
      if (slot_of[array] < 0) {
        const Index bytes = bytes_of(pipeline.arrays[array]);
        slot_of[array] = is_swapped         ? take_exact(result.slots, spare_swapped, bytes)
                         : is_output[array] ? take_exact(result.slots, spare, bytes)
                                            : unused.take(bytes);
      }
      if (slot_of[array] < 0) add_slot(array, -1);
      result.slots[slot_of[array]].is_swapped = is_swapped;
      result.slots[slot_of[array]].is_read = true;
      *place = slot_of[array];
      std::vector<int>& ending = finished[ranges.last_use[array]];
      if (!is_output[array] && std::ranges::count(ending, array) == 0) ending.push_back(array);
    }
    for (const int array : finished[event]) {
      if (ranges.is_swapped[array]) {
        spare_swapped.push_back(slot_of[array]);
      } else if (result.slots[slot_of[array]].is_allocated()) {
        unused.add(slot_of[array]);
      }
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
