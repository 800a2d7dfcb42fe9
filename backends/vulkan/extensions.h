#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// The parts of VK_KHR_cooperative_matrix and VK_KHR_shader_bfloat16 that Quorem uses. Debian 12's
// headers are older than both.

namespace quorem::backends::vulkan {

constexpr const char* kMatrixExtension = "VK_KHR_cooperative_matrix";
constexpr const char* kBFloat16Extension = "VK_KHR_shader_bfloat16";

/// VkPhysicalDeviceCooperativeMatrixFeaturesKHR.
struct MatrixFeatures {
  uint32_t type = 1000506000;
  void* next = nullptr;
  VkBool32 matrices = VK_FALSE;
  VkBool32 robust_access = VK_FALSE;
};

/// VkPhysicalDeviceShaderBfloat16FeaturesKHR.
struct BFloat16Features {
  uint32_t type = 1000141000;
  void* next = nullptr;
  VkBool32 values = VK_FALSE;
  VkBool32 dot_products = VK_FALSE;
  VkBool32 matrices = VK_FALSE;
};

/// VkComponentTypeKHR.
enum class Component : uint32_t { Float16 = 0, Float32 = 1, BFloat16 = 1000141000 };

/// VkCooperativeMatrixPropertiesKHR: one product that a device offers.
struct MatrixProduct {
  static constexpr uint32_t kSubgroupScope = 3;

  uint32_t type = 1000506001;
  void* next = nullptr;
  uint32_t rows = 0;
  uint32_t columns = 0;
  uint32_t depth = 0;
  Component left{};
  Component right{};
  Component sum{};
  Component result{};
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

/// vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR.
using ListMatrixProducts = VkResult(VKAPI_PTR*)(VkPhysicalDevice, uint32_t*, MatrixProduct*);

}  // namespace quorem::backends::vulkan
