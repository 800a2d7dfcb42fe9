#include "backends/vulkan/pipelines.h"

#include <optional>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::spirv::Feature;
using codegen::spirv::Shader;

const char* needed_by(Feature feature) {
  switch (feature) {
    case Feature::Int8:
    case Feature::Storage8:
      return "bool, int8 and uint8 tensors";
    case Feature::Int16:
    case Feature::Storage16:
      return "16-bit tensors";
    case Feature::Int64:
      return "int64 and uint64 tensors, gathers, positions, integer sums, and tensors of 2 GiB or "
             "more";
    case Feature::Float64:
      return "float64 tensors";
    case Feature::Atomics64:
      return "long scatter-adds of 64-bit integers";
    case Feature::Float16:
    case Feature::Dots:
    case Feature::Matrices:
    case Feature::BFloat16Matrices:
    case Feature::Subgroups:
      break;
  }
  return "kernels planned for another device";
}

std::string key_of(const Shader& shader, const VkPhysicalDeviceProperties& device) {
  std::string key =
      "vulkan " + std::to_string(device.vendorID) + " " + std::to_string(device.deviceID) + " ";
  key.append(reinterpret_cast<const char*>(device.pipelineCacheUUID), VK_UUID_SIZE);
  return key.append(reinterpret_cast<const char*>(shader.words.data()),
                    std::span(shader.words).size_bytes());
}

}  // namespace

PipelinePointer PipelineCache::find(const Shader& shader) {
  context_.check_process();
  for (const Feature feature : shader.features) {
    if (context_.adapter().features.contains(feature)) continue;
    throw DeviceError(context_.name() + " lacks the feature " + to_string(feature) + ", which " +
                      needed_by(feature) + " need; use 32-bit dtypes, or another device");
  }
  const std::scoped_lock lock(mutex_);
  if (PipelinePointer known = pipelines_[shader.words].lock()) return known;
  std::erase_if(pipelines_, [](const auto& entry) { return entry.second.expired(); });
  PipelinePointer made = create(shader);
  pipelines_[shader.words] = made;
  return made;
}

PipelinePointer PipelineCache::create(const Shader& shader) {
  const Functions& vk = context_.vk();
  VkDevice device = context_.device();
  const VkShaderModuleCreateInfo code{.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                      .codeSize = std::span(shader.words).size_bytes(),
                                      .pCode = shader.words.data()};
  VkShaderModule module = VK_NULL_HANDLE;
  VkPipelineCache cache = VK_NULL_HANDLE;
  const absl::Cleanup destroy = [&] {
    vk.DestroyShaderModule(device, module, nullptr);
    vk.DestroyPipelineCache(device, cache, nullptr);
  };
  const VkResult accepted = vk.CreateShaderModule(device, &code, nullptr, &module);
  // A module that the layers find invalid could crash the driver.
  context_.instance().check_findings();
  check(accepted, "vkCreateShaderModule");

  const std::string key = key_of(shader, context_.adapter().properties);
  const std::optional<std::string> kept = disk_.read(key);
  const VkPipelineCacheCreateInfo contents{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                           .initialDataSize = kept ? kept->size() : 0,
                                           .pInitialData = kept ? kept->data() : nullptr};
  check(vk.CreatePipelineCache(device, &contents, nullptr, &cache), "vkCreatePipelineCache");
  VkComputePipelineCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main"},
      .layout = context_.layout()};
  if (shader.features.contains(Feature::Subgroups)) {
    wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  VkPipeline handle = VK_NULL_HANDLE;
  check(vk.CreateComputePipelines(device, cache, 1, &wanted, nullptr, &handle),
        "vkCreateComputePipelines");
  PipelinePointer pipeline(handle, [&context = context_](VkPipeline unused) {
    if (context.instance().is_in_own_process())
      context.vk().DestroyPipeline(context.device(), unused, nullptr);
  });
  context_.instance().check_findings();

  if (!kept) {
    ++misses_;
    size_t size = 0;
    vk.GetPipelineCacheData(device, cache, &size, nullptr);
    std::string compiled(size, '\0');
    if (vk.GetPipelineCacheData(device, cache, &size, compiled.data()) == VK_SUCCESS) {
      disk_.store(key, std::string_view(compiled).substr(0, size));
    }
  }
  return pipeline;
}

}  // namespace quorem::backends::vulkan
