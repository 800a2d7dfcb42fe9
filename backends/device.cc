#include "backends/device.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "backends/default_device.h"
#include "backends/settings.h"
#include "backends/vulkan/vulkan_device.h"
#include "quorem/errors.h"

namespace quorem::backends {
namespace {

std::atomic<Device*> chosen_device = nullptr;

}  // namespace

Device& find_device(std::string_view name) {
  if (name == "cpu") return cpu_device();
  if (Device* const device = vulkan::system_devices().find(name)) return *device;
  std::string names;
  for (const Device* device : all_devices()) {
    absl::StrAppend(&names, names.empty() ? "" : ", ", device->name());
  }
  const std::string& obstacles = vulkan::system_devices().obstacles;
  const bool explains = name.starts_with("vulkan") && !obstacles.empty();
  throw DeviceError(absl::StrCat("there is no device named '", std::string(name), "'",
                                 explains ? " (" + obstacles + ")" : "",
                                 "; the devices are: ", names));
}

Device& find_planning_device(std::string_view name) {
  const bool is_absent = name == "vulkan" && (vulkan::system_devices().found.empty() ||
                                              vulkan::system_devices().lacks_its_gpu);
  return is_absent ? vulkan::absent_device() : find_device(name);
}

std::vector<Device*> all_devices() {
  std::vector<Device*> devices = vulkan::system_devices().found;
  devices.insert(devices.begin(), &cpu_device());
  return devices;
}

Device& default_device() {
  try {
    if (chosen_device == nullptr) chosen_device = &find_device(settings::device());
  } catch (const DeviceError& error) {
    throw DeviceError(absl::StrCat("QUOREM_DEVICE: ", error.what()));
  }
  return *chosen_device;
}

void set_default_device(Device& device) { chosen_device = &device; }

}  // namespace quorem::backends
