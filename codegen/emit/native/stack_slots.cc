#include "codegen/emit/native/stack_slots.h"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <utility>
#include <vector>

namespace quorem::codegen::native {

void assign_stack_slots(std::span<const Slot> slots, Allocation& allocation) {
  const auto for_each_stack_place = [&](const auto& visit) {
    for (Step& step : allocation.steps) {
      if (step.result.kind == Place::Kind::Stack) visit(step.result);
      for (Place& input : step.inputs) {
        if (input.kind == Place::Kind::Stack) visit(input);
      }
    }
  };
  std::vector<int> offsets(slots.size(), -1);
  std::vector<int> used;
  for_each_stack_place([&](const Place& place) {
    if (std::exchange(offsets[place.number], 0) < 0) used.push_back(place.number);
  });
  std::ranges::stable_sort(used, {}, [&](int slot) { return slots[slot].begin; });

  using Ending = std::pair<int, int>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> active;
  std::map<int, std::vector<int>> free_by_size;
  for (const int number : used) {
    const Slot& slot = slots[number];
    for (; !active.empty() && active.top().first < slot.begin; active.pop()) {
      const int ended = active.top().second;
      free_by_size[slots[ended].bytes].push_back(offsets[ended]);
    }
    std::vector<int>& free = free_by_size[slot.bytes];
    if (free.empty()) {
      // A cache line at a time, which aligns each slot to its size.
      constexpr int kLine = 64;
      for (int offset = kLine - slot.bytes; offset >= 0; offset -= slot.bytes) {
        free.push_back(allocation.frame_bytes + offset);
      }
      allocation.frame_bytes += kLine;
    }
    offsets[number] = free.back();
    free.pop_back();
    active.emplace(slot.end, number);
  }
  for_each_stack_place([&](Place& place) { place.number = offsets[place.number]; });
}

}  // namespace quorem::codegen::native
