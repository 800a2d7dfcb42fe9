#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "backends/device.h"
#include "backends/vulkan/allocator.h"
#include "backends/vulkan/pipelines.h"

// Queues a plan's kernels as Vulkan compute dispatches.

namespace quorem::backends::vulkan {

/// The state of a Vulkan device, which is made at its first use.
struct Runtime {
  Runtime(Instance& instance, const Adapter& adapter, std::string name,
          const std::string& cache_folder)
      : context(instance, adapter, std::move(name)),
        queue(context),
        allocator(context, queue),
        pipelines(context, cache_folder) {}

  Context context;
  Queue queue;
  Allocator allocator;
  PipelineCache pipelines;
  std::atomic<int64_t> compilations = 0;
  std::atomic<int64_t> launches = 0;
};

/// A buffer of any Vulkan device.
class DeviceBuffer : public Buffer {
 public:
  virtual VkDeviceAddress address() const = 0;

  /// The batch that wrote it last.
  std::atomic<Queue::Serial> written = 0;
};

/// A run queues a dispatch for each kernel, with a table of its buffers and parameters. A grid with
/// more work than a batch should hold is cut into several.
std::unique_ptr<Executable> make_executable(std::span<const codegen::Kernel> kernels,
                                            const codegen::Target& target, Runtime& runtime);

}  // namespace quorem::backends::vulkan
