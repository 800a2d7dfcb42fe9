#include "codegen/passes/hazards.h"

#include <algorithm>
#include <vector>

#include "codegen/ir/kernel/analysis.h"

namespace quorem::codegen {

bool Hazards::add(const Kernel& kernel) {
  const std::vector<bool> written = effects_of(kernel).written;
  std::set<int> touches;
  std::set<int> writes;
  for (size_t number = 0; number < written.size(); ++number) {
    const Memory& memory = kernel.memories[number];
    if (memory.space != Memory::Space::Argument) continue;
    touches.insert(memory.slot);
    if (written[number]) writes.insert(memory.slot);
  }
  const bool waits = std::ranges::any_of(touches, [&](int slot) {
    return (writes.contains(slot) ? touched_ : written_).contains(slot);
  });
  if (waits) *this = {};
  touched_.merge(touches);
  written_.merge(writes);
  return waits;
}

}  // namespace quorem::codegen
