#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/cpu/toolchain/disk_cache.h"
#include "backends/vulkan/context.h"

namespace quorem::backends::vulkan {

using PipelinePointer = std::shared_ptr<VkPipeline_T>;

/// Compiles SPIR-V to compute pipelines. Equal shaders share one pipeline while any is in use, and
/// the driver's compiled code is cached on disk.
class PipelineCache {
 public:
  PipelineCache(Context& context, const std::string& folder) : context_(context), disk_(folder) {}

  /// Throws DeviceError, naming the feature, if the shader needs one that the device lacks.
  PipelinePointer find(const codegen::spirv::Shader& shader);
  /// How many pipelines neither cache held.
  int64_t misses() const { return misses_; }

 private:
  PipelinePointer create(const codegen::spirv::Shader& shader);

  Context& context_;
  const cpu::DiskCache disk_;
  std::mutex mutex_;
  std::map<std::vector<uint32_t>, std::weak_ptr<VkPipeline_T>> pipelines_;
  std::atomic<int64_t> misses_ = 0;
};

}  // namespace quorem::backends::vulkan
