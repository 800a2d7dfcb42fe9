#include "backends/vulkan/instance.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::spirv::Feature;

/// Larger workgroups leave a GPU fewer ways to fill its cores.
constexpr uint32_t kMostInvocations = 256;
constexpr uint32_t kMostSharedBytes = 32 << 10;
constexpr size_t kLongestFindings = 4000;

template <class Function>
Function look_up(PFN_vkGetInstanceProcAddr entry, VkInstance instance, const char* name) {
  const auto function = reinterpret_cast<Function>(entry(instance, name));
  if (function == nullptr) throw DeviceError(std::string("the Vulkan loader has no ") + name);
  return function;
}

PFN_vkGetInstanceProcAddr system_loader() {
  void* const library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  void* const entry = library != nullptr ? dlsym(library, "vkGetInstanceProcAddr") : nullptr;
  if (entry == nullptr) throw DeviceError("the Vulkan loader, libvulkan.so.1, is not installed");
  return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
}

int rank(const Adapter& adapter) {
  static constexpr std::array kOrder = {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                                        VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                                        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU};
  return static_cast<int>(std::ranges::find(kOrder, adapter.properties.deviceType) -
                          kOrder.begin());
}

}  // namespace

void check(VkResult result, const char* call) {
  if (result >= VK_SUCCESS) return;
  const std::string failed = std::string(call) + " failed: ";
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      throw MemoryError(failed + "the Vulkan driver is out of host memory");
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      throw MemoryError(failed + "the Vulkan device is out of memory");
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      throw DeviceError(failed + "no Vulkan driver is installed");
    case VK_ERROR_LAYER_NOT_PRESENT:
      throw DeviceError(failed + "QUOREM_VULKAN asks for the validation layers, which are missing");
    case VK_ERROR_DEVICE_LOST:
      throw DeviceError(failed + "the Vulkan device was lost");
    default:
      throw DeviceError(failed + "VkResult " + std::to_string(result));
  }
}

Instance::Instance(const settings::Vulkan& options, PFN_vkGetInstanceProcAddr entry)
    : process_(getpid()) {
  try {
    open(options, entry != nullptr ? entry : system_loader());
  } catch (const DeviceError& error) {
    obstacles_ = error.what();
  }
}

void Instance::open(const settings::Vulkan& options, PFN_vkGetInstanceProcAddr entry) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pEngineName = "Quorem",
                                      .apiVersion = VK_API_VERSION_1_3};
  VkInstanceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                              .pApplicationInfo = &application};
  const char* const layer = "VK_LAYER_KHRONOS_validation";
  const std::array extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                 VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  const auto synchronisation = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const auto remembering = VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT;
  const VkValidationFeaturesEXT checks{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                       .enabledValidationFeatureCount = 1,
                                       .pEnabledValidationFeatures = &synchronisation,
                                       .disabledValidationFeatureCount = 1,
                                       .pDisabledValidationFeatures = &remembering};
  if (options.validate) {
    wanted.pNext = &checks;
    wanted.enabledLayerCount = 1;
    wanted.ppEnabledLayerNames = &layer;
    wanted.enabledExtensionCount = extensions.size();
    wanted.ppEnabledExtensionNames = extensions.data();
  }
  check(
      look_up<PFN_vkCreateInstance>(entry, nullptr, "vkCreateInstance")(&wanted, nullptr, &handle_),
      "vkCreateInstance");
#define QUOREM_LOOK_UP(name) functions_.name = look_up<PFN_vk##name>(entry, handle_, "vk" #name);
  QUOREM_VULKAN_FUNCTIONS(QUOREM_LOOK_UP)
#undef QUOREM_LOOK_UP

  if (options.validate) {
    const auto hear = [](VkDebugUtilsMessageSeverityFlagBitsEXT, VkDebugUtilsMessageTypeFlagsEXT,
                         const VkDebugUtilsMessengerCallbackDataEXT* data, void* self) -> VkBool32 {
      auto& instance = *static_cast<Instance*>(self);
      const std::scoped_lock lock(instance.findings_mutex_);
      if (instance.findings_.size() < kLongestFindings)
        instance.findings_.append("\n").append(data->pMessage);
      return VK_FALSE;
    };
    const VkDebugUtilsMessengerCreateInfoEXT listener{
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                           VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                       VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
        .pfnUserCallback = hear,
        .pUserData = this};
    const char* const name = "vkCreateDebugUtilsMessengerEXT";
    VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
    check(look_up<PFN_vkCreateDebugUtilsMessengerEXT>(entry, handle_, name)(handle_, &listener,
                                                                            nullptr, &messenger),
          name);
  }

  uint32_t count = 0;
  check(functions_.EnumeratePhysicalDevices(handle_, &count, nullptr),
        "vkEnumeratePhysicalDevices");
  std::vector<VkPhysicalDevice> handles(count);
  check(functions_.EnumeratePhysicalDevices(handle_, &count, handles.data()),
        "vkEnumeratePhysicalDevices");
  handles.resize(count);
  for (VkPhysicalDevice handle : handles) add_adapter(handle, options);
}

void Instance::add_adapter(VkPhysicalDevice handle, const settings::Vulkan& options) {
  Adapter adapter{.handle = handle, .target = codegen::Target::of(codegen::InstructionSet::Spirv)};
  functions_.GetPhysicalDeviceProperties(handle, &adapter.properties);
  const auto pass_over = [&](const char* lack) {
    obstacles_ += std::string(obstacles_.empty() ? "" : ", ") + adapter.properties.deviceName +
                  " lacks " + lack;
  };
  const uint32_t version = adapter.properties.apiVersion;
  if (version < VK_API_VERSION_1_2) return pass_over("Vulkan 1.2");

  VkPhysicalDeviceVulkan13Features has13{.sType =
                                             VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features has12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .pNext = version >= VK_API_VERSION_1_3 ? &has13 : nullptr};
  VkPhysicalDeviceVulkan11Features has11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &has12};
  VkPhysicalDeviceFeatures2 has{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                .pNext = &has11};
  functions_.GetPhysicalDeviceFeatures2(handle, &has);
  if (has12.bufferDeviceAddress == VK_FALSE) return pass_over("bufferDeviceAddress");

  uint32_t count = 0;
  functions_.GetPhysicalDeviceQueueFamilyProperties(handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  functions_.GetPhysicalDeviceQueueFamilyProperties(handle, &count, families.data());
  const auto family = std::ranges::find_if(families, [](const VkQueueFamilyProperties& candidate) {
    return (candidate.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  });
  if (family == families.end()) return pass_over("a compute queue");
  adapter.queue_family = static_cast<uint32_t>(family - families.begin());

  VkPhysicalDeviceVulkan13Properties is13{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES,
      .maxBufferSize = VK_WHOLE_SIZE};
  VkPhysicalDeviceVulkan12Properties is12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      .pNext = version >= VK_API_VERSION_1_3 ? &is13 : nullptr,
      .driverID = VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceVulkan11Properties is11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &is12};
  VkPhysicalDeviceProperties2 is{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                 .pNext = &is11};
  functions_.GetPhysicalDeviceProperties2(handle, &is);
  functions_.GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  adapter.largest_allocation = std::min(is11.maxMemoryAllocationSize, is13.maxBufferSize);

  codegen::Gpu& gpu = adapter.target.gpu;
  const auto of_all_floats = [&](VkBool32 single, VkBool32 wide) {
    return single == VK_TRUE && (wide == VK_TRUE || has.features.shaderFloat64 == VK_FALSE);
  };
  gpu.keeps_special_values = of_all_floats(is12.shaderSignedZeroInfNanPreserveFloat32,
                                           is12.shaderSignedZeroInfNanPreserveFloat64);
  gpu.keeps_subnormals =
      of_all_floats(is12.shaderDenormPreserveFloat32, is12.shaderDenormPreserveFloat64);
  gpu.rounds_to_even =
      of_all_floats(is12.shaderRoundingModeRTEFloat32, is12.shaderRoundingModeRTEFloat64);
  gpu.folds_unsoundly = is12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE || !gpu.keeps_special_values;
  gpu.plain = options.plain;

  if (!options.minimal) {
    const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
    gpu.invocations = static_cast<int>(
        std::bit_floor(std::min({limits.maxComputeWorkGroupInvocations,
                                 limits.maxComputeWorkGroupSize[0], kMostInvocations})));
    gpu.shared_bytes = std::min(limits.maxComputeSharedMemorySize, kMostSharedBytes);
    gpu.grid_width = std::min<uint32_t>(limits.maxComputeWorkGroupCount[0], INT32_MAX);
    const bool shuffles = has13.computeFullSubgroups == VK_TRUE &&
                          (is11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                          (is11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
    if (shuffles) gpu.subgroup = static_cast<int>(is11.subgroupSize);
    adapter.target.dots_bytes = has13.shaderIntegerDotProduct == VK_TRUE;
    for (const auto& [feature, is_there] : {std::pair{Feature::Int8, has12.shaderInt8},
                                            {Feature::Int16, has.features.shaderInt16},
                                            {Feature::Int64, has.features.shaderInt64},
                                            {Feature::Float64, has.features.shaderFloat64},
                                            {Feature::Storage8, has12.storageBuffer8BitAccess},
                                            {Feature::Storage16, has11.storageBuffer16BitAccess},
                                            {Feature::Atomics64, has12.shaderBufferInt64Atomics},
                                            {Feature::Dots, has13.shaderIntegerDotProduct},
                                            {Feature::Subgroups, shuffles ? VK_TRUE : VK_FALSE}}) {
      if (is_there == VK_TRUE) adapter.features.insert(feature);
    }
  }
  const auto place = std::ranges::upper_bound(adapters_, rank(adapter), {}, rank);
  adapters_.insert(place, std::move(adapter));
}

bool Instance::is_in_own_process() const { return getpid() == process_; }

void Instance::check_findings() {
  const std::scoped_lock lock(findings_mutex_);
  if (findings_.empty()) return;
  throw DeviceError("the Vulkan validation layers report:" + std::exchange(findings_, {}));
}

}  // namespace quorem::backends::vulkan
