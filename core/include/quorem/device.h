#pragma once

#include <string>
#include <string_view>

namespace quorem {

namespace backends {
class Device;
}

/// Where a tensor's memory lies and its kernels run.
class Device {
 public:
  /// The one that QUOREM_DEVICE names, or else the CPU.
  Device();
  /// Throws DeviceError, listing the names that there are.
  explicit Device(std::string_view name);
  explicit Device(backends::Device& backend) : backend_(&backend) {}

  std::string name() const;
  /// For Quorem's own layers.
  backends::Device& backend() const { return *backend_; }

  bool operator==(const Device&) const = default;

 private:
  backends::Device* backend_;
};

}  // namespace quorem
