#pragma once

#include "backends/device.h"

namespace quorem::backends {

/// A new buffer on the same device, with the same bytes. Throws MemoryError.
BufferPointer copy_of(const Buffer& buffer);

}  // namespace quorem::backends
