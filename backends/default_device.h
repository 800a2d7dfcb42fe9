#pragma once

#include "backends/device.h"

namespace quorem::backends {

/// A hook for tests: overrides `default_device`, so that one process can run them on every device.
void set_default_device(Device& device);

}  // namespace quorem::backends
