#pragma once

#include <sys/types.h>

#include <mutex>
#include <string>
#include <vector>

#include "backends/vulkan/adapter.h"

// The Vulkan instance: opens the loader, and lists the physical devices and their limits.

namespace quorem::backends::vulkan {

/// Throws MemoryError if `call` ran out of memory, and DeviceError if it failed otherwise.
void check(VkResult result, const char* call);

/// The loader, which is opened at run time, and its devices. Never destroyed.
class Instance {
 public:
  /// `entry` stands in for the system's loader, if it is given. Whatever is missing leaves the
  /// instance with no adapters.
  explicit Instance(const settings::Vulkan& options, PFN_vkGetInstanceProcAddr entry = nullptr);

  const Functions& functions() const { return functions_; }
  /// Discrete GPUs first, and software last.
  const std::vector<Adapter>& adapters() const { return adapters_; }
  /// Why the loader failed or devices were rejected. Empty if none was.
  const std::string& obstacles() const { return obstacles_; }
  /// Whether one of those devices was a GPU.
  bool has_rejected_gpu() const { return has_rejected_gpu_; }

  /// False in the child of a fork, where a driver's threads and handles are gone.
  bool is_in_own_process() const;
  /// Throws DeviceError with what the validation layers have said since the last call.
  void check_findings();

 private:
  void open(const settings::Vulkan& options, PFN_vkGetInstanceProcAddr entry);
  void add_adapter(Adapter adapter);

  const pid_t process_;
  VkInstance handle_ = VK_NULL_HANDLE;
  Functions functions_;
  std::vector<Adapter> adapters_;
  std::string obstacles_;
  bool has_rejected_gpu_ = false;
  std::mutex findings_mutex_;
  std::string findings_;
};

}  // namespace quorem::backends::vulkan
