#include "backends/vulkan/adapter.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <string_view>
#include <utility>
#include <vector>

namespace quorem::backends::vulkan {
namespace {

using codegen::spirv::Feature;

/// Larger workgroups leave a GPU fewer ways to fill its cores.
constexpr uint32_t kMostInvocations = 256;
constexpr uint32_t kMostSharedBytes = 48 << 10;
/// Larger cooperative matrices would not divide among the subgroups of a tile.
constexpr uint32_t kLongestMatrixSide = 16;

/// All that a device of Vulkan 1.2 or later says of itself. Its members point to each other.
struct Offer {
  Offer(const Functions& vk, const Adapter& adapter) {
    const auto extensions = list_of<VkExtensionProperties>(vk.EnumerateDeviceExtensionProperties,
                                                           adapter.handle, nullptr);
    const auto has_extension = [&](std::string_view name) {
      return std::ranges::any_of(extensions,
                                 [&](const auto& each) { return each.extensionName == name; });
    };
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_3) {
      has12.pNext = &has13;
      is12.pNext = &is13;
      if (vk.list_matrix_products != nullptr && has_extension(kMatrixExtension)) {
        has13.pNext = &matrices;
        if (has_extension(kBFloat16Extension)) matrices.next = &bfloat16;
      }
    }
    vk.GetPhysicalDeviceFeatures2(adapter.handle, &has);
    vk.GetPhysicalDeviceProperties2(adapter.handle, &is);
  }
  Offer(const Offer&) = delete;
  Offer& operator=(const Offer&) = delete;
  ~Offer() = default;

  bool is_lavapipe() const { return is12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE; }

  BFloat16Features bfloat16;
  MatrixFeatures matrices;
  VkPhysicalDeviceVulkan13Features has13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features has12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features has11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                         &has12};
  VkPhysicalDeviceFeatures2 has{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &has11};
  VkPhysicalDeviceVulkan13Properties is13{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES,
      .maxBufferSize = VK_WHOLE_SIZE};
  VkPhysicalDeviceVulkan12Properties is12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
      .driverID = VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceVulkan11Properties is11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                          &is12};
  VkPhysicalDeviceProperties2 is{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &is11};
};

/// Prefers a family without graphics, whose work does not hold up the display. False if none
/// computes.
bool choose_queue_family(const Functions& vk, Adapter& adapter) {
  const auto families =
      list_of<VkQueueFamilyProperties>(vk.GetPhysicalDeviceQueueFamilyProperties, adapter.handle);
  for (const VkQueueFlags unwanted : {VkQueueFlags{VK_QUEUE_GRAPHICS_BIT}, VkQueueFlags{0}}) {
    const auto family = std::ranges::find_if(families, [&](const VkQueueFamilyProperties& each) {
      return (each.queueFlags & (VK_QUEUE_COMPUTE_BIT | unwanted)) == VK_QUEUE_COMPUTE_BIT;
    });
    if (family == families.end()) continue;
    adapter.queue_family = static_cast<uint32_t>(family - families.begin());
    adapter.has_timestamps = family->timestampValidBits != 0;
    return true;
  }
  return false;
}

void describe_arithmetic(const Offer& offer, const settings::Vulkan& options, codegen::Gpu& gpu) {
  const VkPhysicalDeviceVulkan12Properties& is = offer.is12;
  const auto of_all_floats = [&](VkBool32 single, VkBool32 wide) {
    return single == VK_TRUE && (wide == VK_TRUE || offer.has.features.shaderFloat64 == VK_FALSE);
  };
  gpu.keeps_special_values = of_all_floats(is.shaderSignedZeroInfNanPreserveFloat32,
                                           is.shaderSignedZeroInfNanPreserveFloat64);
  gpu.keeps_subnormals =
      of_all_floats(is.shaderDenormPreserveFloat32, is.shaderDenormPreserveFloat64);
  gpu.rounds_to_even =
      of_all_floats(is.shaderRoundingModeRTEFloat32, is.shaderRoundingModeRTEFloat64);
  gpu.folds_unsoundly = offer.is_lavapipe() || !gpu.keeps_special_values;
  gpu.is_inexact = options.inexact;
  gpu.divides_exactly = offer.is_lavapipe() && !options.inexact;
  if (options.minimal) return;
  // Lavapipe converts by the processor's instructions, although it promises no subnormals.
  gpu.keeps_float16_subnormals = is.shaderDenormPreserveFloat16 == VK_TRUE;
  gpu.converts_float16 = offer.has12.shaderFloat16 == VK_TRUE && gpu.keeps_special_values &&
                         is.shaderSignedZeroInfNanPreserveFloat16 == VK_TRUE &&
                         gpu.rounds_to_even && is.shaderRoundingModeRTEFloat16 == VK_TRUE &&
                         (gpu.keeps_float16_subnormals || offer.is_lavapipe());
}

void describe_options(const Offer& offer, Adapter& adapter) {
  codegen::Gpu& gpu = adapter.target.gpu;
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  gpu.invocations = static_cast<int>(
      std::bit_floor(std::min({limits.maxComputeWorkGroupInvocations,
                               limits.maxComputeWorkGroupSize[0], kMostInvocations})));
  gpu.shared_bytes = std::min(limits.maxComputeSharedMemorySize, kMostSharedBytes);
  gpu.grid_width = std::min<uint32_t>(limits.maxComputeWorkGroupCount[0], INT32_MAX);
  if (!adapter.is_software()) gpu.loop_steps = std::numeric_limits<double>::infinity();
  const bool shuffles =
      offer.has13.computeFullSubgroups == VK_TRUE &&
      (offer.is11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
      (offer.is11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  if (shuffles) gpu.subgroup = static_cast<int>(offer.is11.subgroupSize);
  adapter.target.dots_bytes = offer.has13.shaderIntegerDotProduct == VK_TRUE;
  for (const auto& [feature, is_there] :
       {std::pair{Feature::Int8, offer.has12.shaderInt8},
        {Feature::Int16, offer.has.features.shaderInt16},
        {Feature::Int64, offer.has.features.shaderInt64},
        {Feature::Float16, offer.has12.shaderFloat16},
        {Feature::Float64, offer.has.features.shaderFloat64},
        {Feature::Storage8, offer.has12.storageBuffer8BitAccess},
        {Feature::Storage16, offer.has11.storageBuffer16BitAccess},
        {Feature::Atomics64, offer.has12.shaderBufferInt64Atomics},
        {Feature::Dots, offer.has13.shaderIntegerDotProduct},
        {Feature::Subgroups, shuffles ? VK_TRUE : VK_FALSE}}) {
    if (is_there == VK_TRUE) adapter.features.insert(feature);
  }
}

/// The largest product of that component into float32 that the schedules can use.
codegen::MatrixShape choose_shape(const std::vector<MatrixProduct>& products, Component component) {
  codegen::MatrixShape best;
  for (const MatrixProduct& each : products) {
    const bool suits = each.left == component && each.right == component &&
                       each.sum == Component::Float32 && each.result == Component::Float32 &&
                       each.saturates == VK_FALSE && each.scope == MatrixProduct::kSubgroupScope;
    const uint32_t volume = each.rows * each.columns * each.depth;
    if (suits && std::has_single_bit(volume) &&
        std::max({each.rows, each.columns, each.depth}) <= kLongestMatrixSide &&
        std::cmp_greater(volume, best.rows * best.columns * best.depth)) {
      best = {static_cast<int>(each.rows), static_cast<int>(each.columns),
              static_cast<int>(each.depth)};
    }
  }
  return best;
}

void describe_matrices(const Functions& vk, const Offer& offer, Adapter& adapter) {
  // They need the Vulkan memory model, under which other kernels' atomics need its device scope.
  if (offer.matrices.matrices == VK_FALSE || offer.has12.vulkanMemoryModel == VK_FALSE ||
      offer.has12.vulkanMemoryModelDeviceScope == VK_FALSE ||
      !adapter.features.contains(Feature::Subgroups)) {
    return;
  }
  codegen::Gpu& gpu = adapter.target.gpu;
  const auto products = list_of<MatrixProduct>(vk.list_matrix_products, adapter.handle);
  if (gpu.converts_float16) gpu.float16_matrices = choose_shape(products, Component::Float16);
  if (offer.bfloat16.values == VK_TRUE && offer.bfloat16.matrices == VK_TRUE) {
    gpu.bfloat16_matrices = choose_shape(products, Component::BFloat16);
  }
  // The products of one kernel share the type of their sums.
  if (gpu.float16_matrices.rows > 0 && gpu.bfloat16_matrices != gpu.float16_matrices) {
    gpu.bfloat16_matrices = {};
  }
  if (gpu.bfloat16_matrices.rows > 0) adapter.features.insert(Feature::BFloat16Matrices);
  if (gpu.float16_matrices.rows + gpu.bfloat16_matrices.rows > 0) {
    adapter.features.insert(Feature::Matrices);
  }
}

}  // namespace

Adapter describe_adapter(const Functions& vk, VkPhysicalDevice handle,
                         const settings::Vulkan& options) {
  Adapter adapter{.handle = handle, .target = codegen::Target::of(codegen::InstructionSet::Spirv)};
  vk.GetPhysicalDeviceProperties(handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.lack = "Vulkan 1.2";
    return adapter;
  }
  const Offer offer(vk, adapter);
  if (offer.has12.bufferDeviceAddress == VK_FALSE) adapter.lack = "bufferDeviceAddress";
  if (!choose_queue_family(vk, adapter)) adapter.lack = "a compute queue";
  vk.GetPhysicalDeviceMemoryProperties(handle, &adapter.memory);
  adapter.largest_allocation =
      std::min(offer.is11.maxMemoryAllocationSize, offer.is13.maxBufferSize);
  adapter.target.gpu.plain = options.plain;
  describe_arithmetic(offer, options, adapter.target.gpu);
  if (!options.minimal) {
    describe_options(offer, adapter);
    describe_matrices(vk, offer, adapter);
  }
  return adapter;
}

}  // namespace quorem::backends::vulkan
