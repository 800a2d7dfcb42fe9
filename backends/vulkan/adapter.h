#pragma once

#include <set>
#include <string>

#include "backends/settings.h"
#include "backends/vulkan/functions.h"
#include "codegen/emit/spirv/shader.h"
#include "codegen/ir/target.h"

namespace quorem::backends::vulkan {

/// A physical device, and what it allows.
struct Adapter {
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }

  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  /// What it lacks to run kernels. Unless this is empty, the fields below mean nothing.
  std::string lack;
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  bool has_timestamps = false;
  VkDeviceSize largest_allocation = 0;
  std::set<codegen::spirv::Feature> features;
  codegen::Target target;
};

Adapter describe_adapter(const Functions& vk, VkPhysicalDevice handle,
                         const settings::Vulkan& options);

}  // namespace quorem::backends::vulkan
