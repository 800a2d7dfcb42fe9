// Compiles the SPIR-V module on standard input for the first Vulkan device, and prints the driver's
// statistics as `name=value`, and then its assembly. Runs nothing, so RADV's null device will do.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define CHECK(call)                            \
  if ((call) < VK_SUCCESS) {                   \
    fprintf(stderr, "failed: %s\n", #call);    \
    exit(1);                                   \
  }
#define DEVICE_CALL(name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))

enum { kMostBytes = 1 << 26, kMostEntries = 32 };

static uint32_t words[kMostBytes / 4];
static char assembly[kMostBytes];

// With every feature that it has.
static VkDevice open_device(void) {
  const VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo loader = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
  VkInstance instance;
  CHECK(vkCreateInstance(&loader, NULL, &instance))
  VkPhysicalDevice adapter;
  uint32_t count = 1;
  CHECK(vkEnumeratePhysicalDevices(instance, &count, &adapter))

  VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR reports = {
      TYPE(PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR)};
  VkPhysicalDeviceVulkan13Features has13 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), &reports};
  VkPhysicalDeviceVulkan12Features has12 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), &has13};
  VkPhysicalDeviceVulkan11Features has11 = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), &has12};
  VkPhysicalDeviceFeatures2 has = {TYPE(PHYSICAL_DEVICE_FEATURES_2), &has11};
  vkGetPhysicalDeviceFeatures2(adapter, &has);
  has.features.robustBufferAccess = VK_FALSE;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1,
                                         .pQueuePriorities = &priority};
  const char* extension = VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
  const VkDeviceCreateInfo wanted = {TYPE(DEVICE_CREATE_INFO), &has, 0, 1, &queue, 0, NULL, 1,
                                     &extension};
  VkDevice device;
  CHECK(vkCreateDevice(adapter, &wanted, NULL, &device))
  return device;
}

static VkPipeline compile(VkDevice device, size_t bytes, VkPipelineShaderStageCreateFlags flags) {
  const VkShaderModuleCreateInfo code = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = bytes,
                                         .pCode = words};
  const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 128};
  const VkPipelineLayoutCreateInfo layout = {TYPE(PIPELINE_LAYOUT_CREATE_INFO),
                                             .pushConstantRangeCount = 1,
                                             .pPushConstantRanges = &pushed};
  VkComputePipelineCreateInfo wanted = {
      TYPE(COMPUTE_PIPELINE_CREATE_INFO),
      .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT | VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR |
               VK_PIPELINE_CREATE_CAPTURE_INTERNAL_REPRESENTATIONS_BIT_KHR,
      .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .flags = flags,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"}};
  CHECK(vkCreateShaderModule(device, &code, NULL, &wanted.stage.module))
  CHECK(vkCreatePipelineLayout(device, &layout, NULL, &wanted.layout))
  VkPipeline pipeline;
  CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &wanted, NULL, &pipeline))
  return pipeline;
}

// With any argument, the pipeline requires full subgroups.
int main(int count, char** arguments) {
  const size_t bytes = fread(words, 1, kMostBytes, stdin);
  const VkDevice device = open_device();
  const VkPipelineExecutableInfoKHR shader = {
      TYPE(PIPELINE_EXECUTABLE_INFO_KHR),
      .pipeline = compile(device, bytes,
                          count > 1 ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0)};

  VkPipelineExecutableStatisticKHR statistics[kMostEntries];
  VkPipelineExecutableInternalRepresentationKHR forms[kMostEntries];
  for (int k = 0; k < kMostEntries; ++k) {
    statistics[k] = (VkPipelineExecutableStatisticKHR){TYPE(PIPELINE_EXECUTABLE_STATISTIC_KHR)};
    forms[k] = (VkPipelineExecutableInternalRepresentationKHR){
        TYPE(PIPELINE_EXECUTABLE_INTERNAL_REPRESENTATION_KHR)};
  }
  uint32_t found = kMostEntries;
  CHECK(DEVICE_CALL(vkGetPipelineExecutableStatisticsKHR)(device, &shader, &found, statistics))
  for (uint32_t k = 0; k < found; ++k) {
    printf("%s=%llu\n", statistics[k].name, (unsigned long long)statistics[k].value.u64);
  }
  // The first call names the forms, and the second fills in the one that has room.
  for (int call = 0; call < 2; ++call) {
    found = kMostEntries;
    CHECK(DEVICE_CALL(vkGetPipelineExecutableInternalRepresentationsKHR)(device, &shader, &found,
                                                                         forms))
    for (uint32_t k = 0; k < found; ++k) {
      if (strcmp(forms[k].name, "Assembly") != 0) continue;
      forms[k].pData = assembly;
      forms[k].dataSize = kMostBytes;
    }
  }
  puts(assembly);
  return 0;
}
