#include "backends/vulkan/instance.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";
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

/// Older validation layers take every use of cooperative matrices for an error.
bool layers_know_matrices(PFN_vkGetInstanceProcAddr entry) {
  const auto layers = list_of<VkLayerProperties>(look_up<PFN_vkEnumerateInstanceLayerProperties>(
      entry, nullptr, "vkEnumerateInstanceLayerProperties"));
  const auto layer = std::ranges::find_if(layers, [](const VkLayerProperties& each) {
    return each.layerName == std::string_view(kValidationLayer);
  });
  return layer != layers.end() && layer->specVersion >= VK_MAKE_API_VERSION(0, 1, 4, 311);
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
    wanted.ppEnabledLayerNames = &kValidationLayer;
    wanted.enabledExtensionCount = extensions.size();
    wanted.ppEnabledExtensionNames = extensions.data();
  }
  check(
      look_up<PFN_vkCreateInstance>(entry, nullptr, "vkCreateInstance")(&wanted, nullptr, &handle_),
      "vkCreateInstance");
#define QUOREM_LOOK_UP(name) functions_.name = look_up<PFN_vk##name>(entry, handle_, "vk" #name);
  QUOREM_VULKAN_FUNCTIONS(QUOREM_LOOK_UP)
#undef QUOREM_LOOK_UP
  if (!options.validate || layers_know_matrices(entry)) {
    functions_.list_matrix_products = reinterpret_cast<ListMatrixProducts>(
        entry(handle_, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  }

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
  for (VkPhysicalDevice handle : handles)
    add_adapter(describe_adapter(functions_, handle, options));
}

void Instance::add_adapter(Adapter adapter) {
  if (adapter.lack.empty()) {
    const auto place = std::ranges::upper_bound(adapters_, rank(adapter), {}, rank);
    adapters_.insert(place, std::move(adapter));
    return;
  }
  absl::StrAppend(&obstacles_, obstacles_.empty() ? "" : ", ", adapter.properties.deviceName,
                  " lacks ", adapter.lack);
  has_rejected_gpu_ = has_rejected_gpu_ || !adapter.is_software();
}

bool Instance::is_in_own_process() const { return getpid() == process_; }

void Instance::check_findings() {
  const std::scoped_lock lock(findings_mutex_);
  if (findings_.empty()) return;
  throw DeviceError("the Vulkan validation layers report:" + std::exchange(findings_, {}));
}

}  // namespace quorem::backends::vulkan
