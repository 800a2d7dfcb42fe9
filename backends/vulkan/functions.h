#pragma once

#include <vector>

#include "backends/vulkan/extensions.h"

// The Vulkan calls that Quorem makes, which it looks up at run time.

namespace quorem::backends::vulkan {

// clang-format off
#define QUOREM_VULKAN_FUNCTIONS(F)                                                                 \
  F(AllocateCommandBuffers) F(AllocateMemory) F(BeginCommandBuffer) F(BindBufferMemory)            \
  F(CmdBindPipeline) F(CmdCopyBuffer) F(CmdDispatchBase) F(CmdPipelineBarrier)                     \
  F(CmdPushConstants) F(CmdResetQueryPool) F(CmdWriteTimestamp) F(CreateBuffer)                    \
  F(CreateCommandPool) F(CreateComputePipelines) F(CreateDevice) F(CreatePipelineCache)            \
  F(CreatePipelineLayout) F(CreateQueryPool) F(CreateSemaphore) F(CreateShaderModule)              \
  F(DestroyBuffer) F(DestroyPipeline) F(DestroyPipelineCache) F(DestroyQueryPool)                  \
  F(DestroyShaderModule) F(EndCommandBuffer) F(EnumerateDeviceExtensionProperties)                 \
  F(EnumeratePhysicalDevices) F(FreeMemory) F(GetBufferDeviceAddress)                              \
  F(GetBufferMemoryRequirements) F(GetDeviceQueue) F(GetPhysicalDeviceFeatures2)                   \
  F(GetPhysicalDeviceMemoryProperties) F(GetPhysicalDeviceProperties)                              \
  F(GetPhysicalDeviceProperties2) F(GetPhysicalDeviceQueueFamilyProperties)                        \
  F(GetPipelineCacheData) F(GetQueryPoolResults) F(MapMemory) F(QueueSubmit) F(WaitSemaphores)
// clang-format on

/// The loader's entry points, without their `vk`.
struct Functions {
#define QUOREM_DECLARE(name) PFN_vk##name name = nullptr;
  QUOREM_VULKAN_FUNCTIONS(QUOREM_DECLARE)
#undef QUOREM_DECLARE
  /// Null if cooperative matrices cannot be used.
  ListMatrixProducts list_matrix_products = nullptr;
};

/// The elements that `function` lists, which takes a count and an array after the `arguments`.
template <class Element, class Function, class... Arguments>
std::vector<Element> list_of(Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Element> elements(count);
  if (count > 0) function(arguments..., &count, elements.data());
  elements.resize(count);
  return elements;
}

}  // namespace quorem::backends::vulkan
