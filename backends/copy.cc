#include "backends/copy.h"

#include <vector>

namespace quorem::backends {

BufferPointer copy_of(const Buffer& buffer) {
  BufferPointer copy = buffer.device().allocate(buffer.size());
  if (void* data = copy->host_data()) {
    buffer.read({static_cast<std::byte*>(data), buffer.size()});
  } else {
    std::vector<std::byte> bytes(buffer.size());
    buffer.read(bytes);
    copy->write(bytes);
  }
  return copy;
}

}  // namespace quorem::backends
