#pragma once

#include "backends/device.h"

namespace quorem::backends {

/// Replaces what `default_device` gives, so that one process can run its tests on every device.
void set_default_device(Device& device);

}  // namespace quorem::backends
