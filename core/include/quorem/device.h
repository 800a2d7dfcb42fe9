#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace quorem {

namespace backends {
class Device;
}

/// Where a tensor's memory lies and its kernels run.
class Device {
 public:
  /// The one that QUOREM_DEVICE names, or else the CPU.
  Device();
  /// `cpu`, `vulkan` or `vulkan:N`. Throws DeviceError, listing the names that there are.
  explicit Device(std::string_view name);

  std::string name() const;
  /// The hardware, for people to read.
  std::string description() const;
  /// Waits for the work that is queued on a GPU, as a timing must. Reading a value waits by itself.
  void synchronize() const;

  bool operator==(const Device&) const = default;

  // For Quorem's own layers.
  explicit Device(backends::Device& backend) : backend_(&backend) {}
  backends::Device& backend() const { return *backend_; }

 private:
  backends::Device* backend_;
};

/// The CPU, and then the Vulkan devices, discrete GPUs first.
std::vector<Device> devices();

}  // namespace quorem
