#include "backends/vulkan/context.h"

#include <utility>
#include <vector>

#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::spirv::Feature;

/// The first of the `allowed` types that has all of `flags`, or -1. Drivers list the fastest first.
int memory_type(const Adapter& adapter, uint32_t allowed, VkMemoryPropertyFlags flags) {
  for (uint32_t type = 0; type < adapter.memory.memoryTypeCount; ++type) {
    const bool has_flags = (adapter.memory.memoryTypes[type].propertyFlags & flags) == flags;
    if ((allowed >> type & 1) != 0 && has_flags) return static_cast<int>(type);
  }
  return -1;
}

int memory_type(const Adapter& adapter, uint32_t allowed, MemoryKind kind) {
  constexpr VkMemoryPropertyFlags kLocal = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
  constexpr VkMemoryPropertyFlags kMapped =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  if (kind == MemoryKind::Readable) return memory_type(adapter, allowed, kLocal | kMapped);
  const bool is_staging = kind == MemoryKind::Staging;
  const int best = memory_type(adapter, allowed,
                               is_staging ? kMapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : kLocal);
  return best >= 0 ? best : memory_type(adapter, allowed, is_staging ? kMapped : 0);
}

}  // namespace

Context::Context(Instance& instance, const Adapter& adapter, std::string name)
    : instance_(instance), adapter_(adapter), name_(std::move(name)) {
  check_process();
  create_device();
  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   sizeof(codegen::spirv::PushConstants)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &pushed};
  check(vk().CreatePipelineLayout(device_, &layout, nullptr, &layout_), "vkCreatePipelineLayout");
}

void Context::create_device() {
  const auto has = [&](Feature feature) {
    return adapter_.features.contains(feature) ? VK_TRUE : VK_FALSE;
  };
  std::vector<const char*> extensions;
  BFloat16Features bfloat16{.values = VK_TRUE, .matrices = VK_TRUE};
  MatrixFeatures matrices{.matrices = VK_TRUE};
  if (has(Feature::Matrices)) extensions.push_back(kMatrixExtension);
  if (has(Feature::BFloat16Matrices)) {
    extensions.push_back(kBFloat16Extension);
    matrices.next = &bfloat16;
  }
  VkPhysicalDeviceVulkan13Features use13{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
      .pNext = has(Feature::Matrices) ? &matrices : nullptr,
      .computeFullSubgroups = has(Feature::Subgroups),
      .shaderIntegerDotProduct = has(Feature::Dots)};
  VkPhysicalDeviceVulkan12Features use12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = adapter_.properties.apiVersion >= VK_API_VERSION_1_3 ? &use13 : nullptr,
      .storageBuffer8BitAccess = has(Feature::Storage8),
      .shaderBufferInt64Atomics = has(Feature::Atomics64),
      .shaderFloat16 = has(Feature::Float16),
      .shaderInt8 = has(Feature::Int8),
      .timelineSemaphore = VK_TRUE,
      .bufferDeviceAddress = VK_TRUE,
      .vulkanMemoryModel = has(Feature::Matrices),
      .vulkanMemoryModelDeviceScope = has(Feature::Matrices)};
  const VkPhysicalDeviceVulkan11Features use11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .pNext = &use12,
      .storageBuffer16BitAccess = has(Feature::Storage16)};
  const VkPhysicalDeviceFeatures use{.shaderFloat64 = has(Feature::Float64),
                                     .shaderInt64 = has(Feature::Int64),
                                     .shaderInt16 = has(Feature::Int16)};
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &use11,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data(),
                                  .pEnabledFeatures = &use};
  check(vk().CreateDevice(adapter_.handle, &wanted, nullptr, &device_), "vkCreateDevice");
}

void Context::check_process() const {
  if (instance_.is_in_own_process()) return;
  throw DeviceError(name_ +
                    " cannot be used after a fork, since the parent had opened Vulkan; "
                    "start processes by spawning them");
}

MemoryBlock Context::allocate_block(VkDeviceSize size, MemoryKind kind) const {
  MemoryBlock block{.size = size};
  try {
    const VkBufferCreateInfo buffer{
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = size,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    check(vk().CreateBuffer(device_, &buffer, nullptr, &block.buffer), "vkCreateBuffer");
    VkMemoryRequirements needs{};
    vk().GetBufferMemoryRequirements(device_, block.buffer, &needs);
    const int type = memory_type(adapter_, needs.memoryTypeBits, kind);
    if (type < 0) throw MemoryError(name_ + " has no memory that the host can map");
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = &flags,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = static_cast<uint32_t>(type)};
    check(vk().AllocateMemory(device_, &memory, nullptr, &block.memory), "vkAllocateMemory");
    check(vk().BindBufferMemory(device_, block.buffer, block.memory, 0), "vkBindBufferMemory");
    if (kind != MemoryKind::Device) {
      void* mapped = nullptr;
      check(vk().MapMemory(device_, block.memory, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
      block.mapped = static_cast<std::byte*>(mapped);
    }
  } catch (...) {
    free_block(block);
    throw;
  }
  const VkBufferDeviceAddressInfo asked{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                        .buffer = block.buffer};
  block.address = vk().GetBufferDeviceAddress(device_, &asked);
  return block;
}

void Context::free_block(const MemoryBlock& block) const {
  vk().DestroyBuffer(device_, block.buffer, nullptr);
  vk().FreeMemory(device_, block.memory, nullptr);
}

VkDeviceSize Context::heap_size() const {
  const int type = memory_type(adapter_, ~0U, MemoryKind::Device);
  return adapter_.memory.memoryHeaps[adapter_.memory.memoryTypes[type].heapIndex].size;
}

}  // namespace quorem::backends::vulkan
