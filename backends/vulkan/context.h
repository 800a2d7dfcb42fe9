#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <string>

#include "backends/vulkan/instance.h"

// A Vulkan logical device: its queue, command buffers, memory and staging copies.

namespace quorem::backends::vulkan {

/// One VkDeviceMemory, bound whole to one buffer.
struct MemoryBlock {
  VkDeviceMemory memory = VK_NULL_HANDLE;
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize size = 0;
  VkDeviceAddress address = 0;
};

/// A logical device and its one queue. Each submission is waited for, so between calls the device
/// is idle and any memory may be reused. Never destroyed.
class Context {
 public:
  using Lock = std::unique_lock<std::mutex>;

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
  /// In the device's own memory. Throws MemoryError.
  MemoryBlock allocate_block(VkDeviceSize size) const;
  void free_block(const MemoryBlock& block) const;
  VkDeviceSize heap_size() const;

  /// Both copy through the staging buffer.
  void upload(VkBuffer buffer, VkDeviceSize offset, std::span<const std::byte> bytes);
  void download(VkBuffer buffer, VkDeviceSize offset, std::span<std::byte> bytes);

  void free_commands(VkCommandBuffer commands);

  /// The methods below need this lock to be held.
  Lock lock();
  VkCommandBuffer allocate_commands();
  /// Replaces what `commands` holds. What `body` records sees all that earlier submissions wrote.
  void record(VkCommandBuffer commands, const std::function<void()>& body) const;
  /// Has all later commands wait for all earlier ones, and see what they wrote.
  void barrier(VkCommandBuffer commands) const;
  /// Throws DeviceError if the device is lost, now or earlier.
  void submit(VkCommandBuffer commands);
  /// Memory that both the host and copies on the device reach.
  std::span<std::byte> staging() const { return staged_; }
  VkBuffer staging_buffer() const { return staging_.buffer; }

 private:
  void create_device();
  MemoryBlock allocate_block(VkDeviceSize size, VkMemoryPropertyFlags needed,
                             VkMemoryPropertyFlags wanted) const;

  Instance& instance_;
  const Adapter& adapter_;
  const std::string name_;
  VkDevice device_ = VK_NULL_HANDLE;
  VkPipelineLayout layout_ = VK_NULL_HANDLE;

  std::mutex mutex_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkCommandPool pool_ = VK_NULL_HANDLE;
  VkCommandBuffer copies_ = VK_NULL_HANDLE;
  VkFence fence_ = VK_NULL_HANDLE;
  MemoryBlock staging_;
  std::span<std::byte> staged_;
  bool is_lost_ = false;
};

}  // namespace quorem::backends::vulkan
