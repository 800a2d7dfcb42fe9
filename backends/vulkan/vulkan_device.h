#pragma once

#include <string>
#include <vector>

#include "backends/device.h"

namespace quorem::backends::vulkan {

class Instance;

struct Devices {
  /// `vulkan:0`, `vulkan:1` and so on. They live as long as the process.
  std::vector<Device*> found;
  /// Why there are no more, if there is a reason.
  std::string obstacles;
};

Devices devices_of(Instance& instance, const std::string& cache_folder);
/// The first call opens the loader.
const Devices& system_devices();

/// Plans for the limits that every device meets, and can run nothing.
Device& absent_device();

}  // namespace quorem::backends::vulkan
