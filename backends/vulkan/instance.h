#pragma once

#define VK_NO_PROTOTYPES
#include <sys/types.h>
#include <vulkan/vulkan_core.h>

#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "backends/settings.h"
#include "codegen/emit/spirv/shader.h"
#include "codegen/ir/target.h"

// The Vulkan instance: opens the loader, and lists the physical devices and their limits.

namespace quorem::backends::vulkan {

// clang-format off
#define QUOREM_VULKAN_FUNCTIONS(F)                                                                 \
  F(AllocateCommandBuffers) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory)            \
  F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatch) F(CmdPipelineBarrier) F(CmdPushConstants)     \
  F(CreateBuffer) F(CreateCommandPool) F(CreateComputePipelines) F(CreateDevice) F(CreateFence)    \
  F(CreatePipelineCache) F(CreatePipelineLayout) F(CreateShaderModule) F(DestroyBuffer)            \
  F(DestroyPipeline) F(DestroyPipelineCache) F(DestroyShaderModule) F(EndCommandBuffer)            \
  F(EnumeratePhysicalDevices) F(FreeCommandBuffers) F(FreeMemory) F(GetBufferDeviceAddress)        \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures2)                   \
  F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties)                              \
  F(GetPhysicalDeviceProperties2) F(GetPhysicalDeviceQueueFamilyProperties)                        \
  F(GetPipelineCacheData) F(MapMemory) F(QueueSubmit) F(ResetFences) F(WaitForFences)              \
  F(CmdResetQueryPool) F(CmdWriteTimestamp) F(CreateQueryPool) F(DestroyQueryPool)                 \
  F(GetQueryPoolResults)
// clang-format on

/// The loader's entry points, without their `vk`.
struct Functions {
#define QUOREM_DECLARE(name) PFN_vk##name name = nullptr;
  QUOREM_VULKAN_FUNCTIONS(QUOREM_DECLARE)
#undef QUOREM_DECLARE
};

/// A physical device that can run kernels, and what it allows.
struct Adapter {
  VkPhysicalDevice handle = VK_NULL_HANDLE;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t queue_family = 0;
  VkDeviceSize largest_allocation = 0;
  std::set<codegen::spirv::Feature> features;
  codegen::Target target;
};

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

  /// False in the child of a fork, where a driver's threads and handles are gone.
  bool is_in_own_process() const;
  /// Throws DeviceError with what the validation layers have said since the last call.
  void check_findings();

 private:
  void open(const settings::Vulkan& options, PFN_vkGetInstanceProcAddr entry);
  void add_adapter(VkPhysicalDevice handle, const settings::Vulkan& options);

  const pid_t process_;
  VkInstance handle_ = VK_NULL_HANDLE;
  Functions functions_;
  std::vector<Adapter> adapters_;
  std::string obstacles_;
  std::mutex findings_mutex_;
  std::string findings_;
};

}  // namespace quorem::backends::vulkan
