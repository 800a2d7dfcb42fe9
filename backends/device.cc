#include "backends/device.h"

#include "absl/strings/str_cat.h"
#include "backends/settings.h"
#include "quorem/errors.h"

namespace quorem::backends {

Device& find_device(std::string_view name) {
  if (name == "cpu") return cpu_device();
  throw DeviceError(
      absl::StrCat("there is no device named '", std::string(name), "'; the devices are: cpu"));
}

Device& find_planning_device(std::string_view name) { return find_device(name); }

std::vector<Device*> all_devices() { return {&cpu_device()}; }

Device& default_device() {
  static Device& device = find_device(settings::device());
  return device;
}

}  // namespace quorem::backends
