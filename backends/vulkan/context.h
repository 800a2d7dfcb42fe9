#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "backends/vulkan/instance.h"

// A Vulkan logical device, and its memory.

namespace quorem::backends::vulkan {

enum class MemoryKind : uint8_t {
  /// The device's own.
  Device,
  /// The device's own, which the host can also read, if slowly. There may be little, or none.
  Readable,
  /// The host's, which copies on the device reach.
  Staging,
};

/// One VkDeviceMemory, bound whole to one buffer.
struct MemoryBlock {
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize size = 0;
  VkDeviceAddress address = 0;
  /// Null for MemoryKind::Device.
  std::byte* mapped = nullptr;
};

/// A logical device. Never destroyed.
class Context {
 public:
  Context(Instance& instance, const Adapter& adapter, std::string name);

  Instance& instance() const { return instance_; }
  const Functions& vk() const { return instance_.functions(); }
  const Adapter& adapter() const { return adapter_; }
  const std::string& name() const { return name_; }
  VkDevice device() const { return device_; }
  /// The one layout of all pipelines: push constants, and no descriptors.
  VkPipelineLayout layout() const { return layout_; }

  /// Throws DeviceError in the child of a fork.
  void check_process() const;
  /// Throws MemoryError.
  MemoryBlock allocate_block(VkDeviceSize size, MemoryKind kind) const;
  /// No queued command may use it.
  void free_block(const MemoryBlock& block) const;
  VkDeviceSize heap_size() const;

 private:
  void create_device();

  Instance& instance_;
  const Adapter& adapter_;
  const std::string name_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;
};

}  // namespace quorem::backends::vulkan
