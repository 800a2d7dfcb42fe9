#pragma once

#include "backends/device.h"

// Operations on any device's buffers.

namespace quorem::backends {

/// A new buffer on the same device, with the same bytes. Throws MemoryError.
BufferPointer copy_of(const Buffer& buffer);

/// Checks each file that one of the buffers lies in. See Mapping::check.
void check_mappings(std::span<const BufferPointer> buffers);

}  // namespace quorem::backends
