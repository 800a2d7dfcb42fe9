#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "backends/device.h"
#include "backends/vulkan/allocator.h"
#include "backends/vulkan/pipelines.h"

// Records and submits a plan's kernels as Vulkan compute dispatches.

namespace quorem::backends::vulkan {

/// The state of a Vulkan device, which is made at its first use.
struct Runtime {
  Runtime(Instance& instance, const Adapter& adapter, std::string name,
          const std::string& cache_folder)
      : context(instance, adapter, std::move(name)),
        allocator(context),
        pipelines(context, cache_folder) {}

  Context context;
  Allocator allocator;
  PipelineCache pipelines;
  std::atomic<int64_t> compilations = 0;
  std::atomic<int64_t> launches = 0;
};

/// A buffer of any Vulkan device.
class DeviceBuffer : public Buffer {
 public:
  virtual VkDeviceAddress address() const = 0;
};

/// One command buffer for all of `kernels`, which is recorded again only when a symbolic size
/// changes. It finds its buffers and parameters in a table that each run writes.
std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            const codegen::Target& target, Runtime& runtime);

}  // namespace quorem::backends::vulkan
