#include "backends/vulkan/context.h"

#include <algorithm>
#include <utility>

#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::spirv::Feature;

constexpr size_t kStagingBytes = size_t{16} << 20;
constexpr VkPipelineStageFlags kStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

/// The first of the `allowed` types that has all of `flags`, or -1. Drivers list the fastest first.
int memory_type(const Adapter& adapter, uint32_t allowed, VkMemoryPropertyFlags flags) {
  for (uint32_t type = 0; type < adapter.memory.memoryTypeCount; ++type) {
    const bool has_flags = (adapter.memory.memoryTypes[type].propertyFlags & flags) == flags;
    if ((allowed >> type & 1) != 0 && has_flags) return static_cast<int>(type);
  }
  return -1;
}

}  // namespace

Context::Context(Instance& instance, const Adapter& adapter, std::string name)
    : instance_(instance), adapter_(adapter), name_(std::move(name)) {
  check_process();
  create_device();
  vk().GetDeviceQueue(device_, adapter.queue_family, 0, &queue_);

  const VkPushConstantRange pushed{VK_SHADER_STAGE_COMPUTE_BIT, 0,
                                   sizeof(codegen::spirv::PushConstants)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &pushed};
  check(vk().CreatePipelineLayout(device_, &layout, nullptr, &layout_), "vkCreatePipelineLayout");
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = adapter.queue_family};
  check(vk().CreateCommandPool(device_, &pool, nullptr, &pool_), "vkCreateCommandPool");
  copies_ = allocate_commands();
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  check(vk().CreateFence(device_, &fence, nullptr, &fence_), "vkCreateFence");

  staging_ = allocate_block(
      kStagingBytes, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
      VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
  void* mapped = nullptr;
  check(vk().MapMemory(device_, staging_.memory, 0, VK_WHOLE_SIZE, 0, &mapped), "vkMapMemory");
  staged_ = {static_cast<std::byte*>(mapped), kStagingBytes};
}

void Context::create_device() {
  const auto has = [&](Feature feature) {
    return adapter_.features.contains(feature) ? VK_TRUE : VK_FALSE;
  };
  VkPhysicalDeviceVulkan13Features use13{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
      .computeFullSubgroups = has(Feature::Subgroups),
      .shaderIntegerDotProduct = has(Feature::Dots)};
  VkPhysicalDeviceVulkan12Features use12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = adapter_.properties.apiVersion >= VK_API_VERSION_1_3 ? &use13 : nullptr,
      .storageBuffer8BitAccess = has(Feature::Storage8),
      .shaderBufferInt64Atomics = has(Feature::Atomics64),
      .shaderInt8 = has(Feature::Int8),
      .bufferDeviceAddress = VK_TRUE};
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
                                  .pEnabledFeatures = &use};
  check(vk().CreateDevice(adapter_.handle, &wanted, nullptr, &device_), "vkCreateDevice");
}

void Context::check_process() const {
  if (instance_.is_in_own_process()) return;
  throw DeviceError(name_ +
                    " cannot be used after a fork, since the parent had opened Vulkan; "
                    "start processes by spawning them");
}

MemoryBlock Context::allocate_block(VkDeviceSize size) const {
  return allocate_block(size, 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
}

MemoryBlock Context::allocate_block(VkDeviceSize size, VkMemoryPropertyFlags needed,
                                    VkMemoryPropertyFlags wanted) const {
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
    int type = memory_type(adapter_, needs.memoryTypeBits, needed | wanted);
    if (type < 0) type = memory_type(adapter_, needs.memoryTypeBits, needed);
    const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                          .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    const VkMemoryAllocateInfo memory{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                      .pNext = &flags,
                                      .allocationSize = needs.size,
                                      .memoryTypeIndex = static_cast<uint32_t>(type)};
    check(vk().AllocateMemory(device_, &memory, nullptr, &block.memory), "vkAllocateMemory");
    check(vk().BindBufferMemory(device_, block.buffer, block.memory, 0), "vkBindBufferMemory");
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
  const int type = memory_type(adapter_, ~0U, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  return adapter_.memory.memoryHeaps[adapter_.memory.memoryTypes[type].heapIndex].size;
}

void Context::upload(VkBuffer buffer, VkDeviceSize offset, std::span<const std::byte> bytes) {
  const Lock held = lock();
  for (size_t done = 0; done < bytes.size(); done += kStagingBytes) {
    const VkBufferCopy part{0, offset + done, std::min(kStagingBytes, bytes.size() - done)};
    std::ranges::copy(bytes.subspan(done, part.size), staged_.begin());
    record(copies_, [&] { vk().CmdCopyBuffer(copies_, staging_.buffer, buffer, 1, &part); });
    submit(copies_);
  }
}

void Context::download(VkBuffer buffer, VkDeviceSize offset, std::span<std::byte> bytes) {
  const Lock held = lock();
  for (size_t done = 0; done < bytes.size(); done += kStagingBytes) {
    const VkBufferCopy part{offset + done, 0, std::min(kStagingBytes, bytes.size() - done)};
    record(copies_, [&] {
      vk().CmdCopyBuffer(copies_, buffer, staging_.buffer, 1, &part);
      // The fence alone would not make the copy visible to the host.
      const VkMemoryBarrier to_host{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                                    .srcAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
                                    .dstAccessMask = VK_ACCESS_HOST_READ_BIT};
      vk().CmdPipelineBarrier(copies_, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_PIPELINE_STAGE_HOST_BIT,
                              0, 1, &to_host, 0, nullptr, 0, nullptr);
    });
    submit(copies_);
    std::ranges::copy(staged_.first(part.size), bytes.subspan(done).begin());
  }
}

Context::Lock Context::lock() {
  check_process();
  return Lock(mutex_);
}

VkCommandBuffer Context::allocate_commands() {
  const VkCommandBufferAllocateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                           .commandPool = pool_,
                                           .commandBufferCount = 1};
  VkCommandBuffer commands = VK_NULL_HANDLE;
  check(vk().AllocateCommandBuffers(device_, &wanted, &commands), "vkAllocateCommandBuffers");
  return commands;
}

void Context::free_commands(VkCommandBuffer commands) {
  if (!instance_.is_in_own_process()) return;
  const Lock held(mutex_);
  vk().FreeCommandBuffers(device_, pool_, 1, &commands);
}

void Context::record(VkCommandBuffer commands, const std::function<void()>& body) const {
  const VkCommandBufferBeginInfo begin{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  check(vk().BeginCommandBuffer(commands, &begin), "vkBeginCommandBuffer");
  barrier(commands);
  body();
  check(vk().EndCommandBuffer(commands), "vkEndCommandBuffer");
}

void Context::barrier(VkCommandBuffer commands) const {
  const VkMemoryBarrier all{.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                            .srcAccessMask = kWrites,
                            .dstAccessMask = kReads | kWrites};
  vk().CmdPipelineBarrier(commands, kStages, kStages, 0, 1, &all, 0, nullptr, 0, nullptr);
}

void Context::submit(VkCommandBuffer commands) {
  if (!is_lost_) {
    const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                            .commandBufferCount = 1,
                            .pCommandBuffers = &commands};
    check(vk().ResetFences(device_, 1, &fence_), "vkResetFences");
    const VkResult result = vk().QueueSubmit(queue_, 1, &work, fence_);
    if (result != VK_ERROR_DEVICE_LOST) check(result, "vkQueueSubmit");
    // After a wait that fails in any way, the device may still be using any memory.
    is_lost_ = result != VK_SUCCESS ||
               vk().WaitForFences(device_, 1, &fence_, VK_TRUE, UINT64_MAX) != VK_SUCCESS;
  }
  if (is_lost_) {
    throw DeviceError(name_ +
                      " was lost, and its tensors with it: the driver has reset it, or a "
                      "kernel ran past the driver's time limit. Restart the process");
  }
  instance_.check_findings();
}

}  // namespace quorem::backends::vulkan
