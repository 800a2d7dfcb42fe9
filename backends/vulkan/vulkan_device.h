#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "backends/device.h"

// The GPU backend: a Device for each Vulkan physical device.

namespace quorem::backends::vulkan {

class Instance;

struct Devices {
  /// Null if none has that name. `vulkan` is the first, but throws DeviceError if that is software
  /// in place of a GPU.
  Device* find(std::string_view name) const;

  /// `vulkan:0`, `vulkan:1` and so on. They live as long as the process.
  std::vector<Device*> found;
  /// Why the loader failed or devices were rejected. Empty if none was.
  std::string obstacles;
  /// Whether a GPU was rejected, and whether no other is left.
  bool has_rejected_gpu = false;
  bool lacks_its_gpu = false;
};

Devices devices_of(Instance& instance, const std::string& cache_folder);
/// The first call opens the loader.
const Devices& system_devices();

/// Plans for the limits that every device meets, and can run nothing.
Device& absent_device();

}  // namespace quorem::backends::vulkan
