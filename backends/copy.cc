#include "backends/copy.h"

#include <algorithm>
#include <vector>

namespace quorem::backends {

BufferPointer copy_of(const Buffer& buffer) {
  BufferPointer copy = buffer.device().allocate(buffer.size());
  copy->copy_from(buffer);
  return copy;
}

void check_mappings(std::span<const BufferPointer> buffers) {
  std::vector<const Mapping*> checked;
  for (const BufferPointer& buffer : buffers) {
    if (buffer->mapping == nullptr || std::ranges::count(checked, buffer->mapping) != 0) continue;
    checked.push_back(buffer->mapping);
    buffer->mapping->check();
  }
}

}  // namespace quorem::backends
