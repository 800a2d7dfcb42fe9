// The Vulkan calls that `hosts.py` makes for an exported description. It knows nothing of Quorem.

#include <stdio.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
enum { kMostPipelines = 4096 };

static VkInstance instance;
static VkPhysicalDevice adapter;
static VkDevice device;
static VkBuffer buffer;
static VkDeviceMemory memory;
static VkPipelineLayout layout;
static VkCommandPool pool;
static VkCommandBuffer commands;
static VkPipeline pipelines[kMostPipelines];
static int pipeline_count;
static int faults;

static void check(VkResult result) { faults += result != VK_SUCCESS; }

static VkBool32 hear(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                     VkDebugUtilsMessageTypeFlagsEXT type,
                     const VkDebugUtilsMessengerCallbackDataEXT* data, void* user) {
  fprintf(stderr, "%s\n", data->pMessage);
  ++faults;
  return VK_FALSE;
}

static void begin_commands(void) {
  const VkCommandBufferBeginInfo begin = {TYPE(COMMAND_BUFFER_BEGIN_INFO)};
  check(vkResetCommandPool(device, pool, 0));
  check(vkBeginCommandBuffer(commands, &begin));
}

static void open_instance(void) {
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* extensions[] = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                              VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const VkValidationFeatureDisableEXT cache =
      VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT;
  const VkValidationFeaturesEXT checks = {TYPE(VALIDATION_FEATURES_EXT),
                                          .disabledValidationFeatureCount = 1,
                                          .pDisabledValidationFeatures = &cache};
  const VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo wanted = {TYPE(INSTANCE_CREATE_INFO), &checks, 0, &application, 1,
                                       &layer, 2, extensions};
  check(vkCreateInstance(&wanted, NULL, &instance));
  const VkDebugUtilsMessengerCreateInfoEXT listener = {
      TYPE(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT),
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT, .pfnUserCallback = hear};
  VkDebugUtilsMessengerEXT messenger;
  check(((PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(
      instance, "vkCreateDebugUtilsMessengerEXT"))(instance, &listener, NULL, &messenger));

  VkPhysicalDevice adapters[16];
  uint32_t count = 16;
  vkEnumeratePhysicalDevices(instance, &count, adapters);
  for (uint32_t k = 0; k < count; ++k) {
    VkPhysicalDeviceProperties properties;
    vkGetPhysicalDeviceProperties(adapters[k], &properties);
    if (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU) adapter = adapters[k];
  }
}

// Opens lavapipe, whose one queue and one type of memory serve for everything, with only the named
// features. Returns `bytes` of memory, and its address on the device.
void* host_open(const char* features, uint64_t bytes, uint64_t* address) {
  if (instance == NULL) open_instance();
  if (adapter == NULL) return NULL;
#define WANT(name) .name = strstr(features, #name) != NULL
  VkPhysicalDeviceVulkan13Features use13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES),
                                            WANT(computeFullSubgroups),
                                            WANT(shaderIntegerDotProduct)};
  VkPhysicalDeviceVulkan12Features use12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES),
                                            &use13,
                                            WANT(storageBuffer8BitAccess),
                                            WANT(shaderBufferInt64Atomics),
                                            WANT(shaderInt8),
                                            WANT(bufferDeviceAddress)};
  VkPhysicalDeviceVulkan11Features use11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), &use12,
                                            WANT(storageBuffer16BitAccess)};
  const VkPhysicalDeviceFeatures use = {WANT(shaderFloat64), WANT(shaderInt64), WANT(shaderInt16)};
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const VkDeviceCreateInfo wanted = {TYPE(DEVICE_CREATE_INFO), &use11, 0, 1, &queue,
                                     .pEnabledFeatures = &use};
  if (vkCreateDevice(adapter, &wanted, NULL, &device) != VK_SUCCESS) return NULL;

  const VkBufferCreateInfo whole = {TYPE(BUFFER_CREATE_INFO), .size = bytes,
                                    .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                             VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                             VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  check(vkCreateBuffer(device, &whole, NULL, &buffer));
  VkMemoryRequirements needs;
  vkGetBufferMemoryRequirements(device, buffer, &needs);
  const VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO),
                                           .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocation = {TYPE(MEMORY_ALLOCATE_INFO), &flags, needs.size};
  check(vkAllocateMemory(device, &allocation, NULL, &memory));
  check(vkBindBufferMemory(device, buffer, memory, 0));
  const VkBufferDeviceAddressInfo asked = {TYPE(BUFFER_DEVICE_ADDRESS_INFO), .buffer = buffer};
  *address = vkGetBufferDeviceAddress(device, &asked);
  void* mapped = NULL;
  check(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &mapped));

  const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
  const VkPipelineLayoutCreateInfo pushed = {
      TYPE(PIPELINE_LAYOUT_CREATE_INFO), .pushConstantRangeCount = 1, .pPushConstantRanges = &range};
  check(vkCreatePipelineLayout(device, &pushed, NULL, &layout));
  const VkCommandPoolCreateInfo source = {TYPE(COMMAND_POOL_CREATE_INFO)};
  check(vkCreateCommandPool(device, &source, NULL, &pool));
  const VkCommandBufferAllocateInfo one = {TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool,
                                           .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(device, &one, &commands));
  begin_commands();
  return mapped;
}

// Returns the faults so far, since a module that the layers refuse could crash the driver.
int host_add_module(const uint32_t* words, int bytes, int full_subgroups) {
  const VkShaderModuleCreateInfo code = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = bytes,
                                         .pCode = words};
  VkShaderModule module;
  check(vkCreateShaderModule(device, &code, NULL, &module));
  if (faults > 0 || pipeline_count == kMostPipelines) return 1;
  const VkComputePipelineCreateInfo wanted = {
      TYPE(COMPUTE_PIPELINE_CREATE_INFO),
      .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), NULL,
                full_subgroups ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                VK_SHADER_STAGE_COMPUTE_BIT, module, "main"},
      .layout = layout};
  check(vkCreateComputePipelines(device, NULL, 1, &wanted, NULL, &pipelines[pipeline_count++]));
  vkDestroyShaderModule(device, module, NULL);
  return faults;
}

void host_dispatch(int module, const void* pushed, int width, int height, int depth) {
  vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines[module]);
  vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 128, pushed);
  vkCmdDispatch(commands, width, height, depth);
}

void host_copy(int from, int to, int bytes) {
  const VkBufferCopy part = {from, to, bytes};
  vkCmdCopyBuffer(commands, buffer, buffer, 1, &part);
}

void host_barrier(void) {
  const VkMemoryBarrier all = {TYPE(MEMORY_BARRIER), NULL, VK_ACCESS_MEMORY_WRITE_BIT,
                               VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};
  vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                       VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all,
                       0, NULL, 0, NULL);
}

// Runs what was recorded, starts to record again, and returns the faults so far.
int host_submit(void) {
  host_barrier();
  check(vkEndCommandBuffer(commands));
  VkQueue queue;
  vkGetDeviceQueue(device, 0, 0, &queue);
  const VkSubmitInfo work = {TYPE(SUBMIT_INFO), .commandBufferCount = 1,
                             .pCommandBuffers = &commands};
  check(vkQueueSubmit(queue, 1, &work, NULL));
  check(vkQueueWaitIdle(queue));
  begin_commands();
  return faults;
}

void host_close(void) {
  while (pipeline_count > 0) vkDestroyPipeline(device, pipelines[--pipeline_count], NULL);
  vkDestroyCommandPool(device, pool, NULL);
  vkDestroyPipelineLayout(device, layout, NULL);
  vkDestroyBuffer(device, buffer, NULL);
  vkFreeMemory(device, memory, NULL);
  vkDestroyDevice(device, NULL);
  faults = 0;
}
