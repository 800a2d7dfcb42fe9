#include "backends/vulkan/executable.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "codegen/passes/hazards.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::Kernel;
using codegen::spirv::TableEntry;
using symbolic::Index;

struct Dispatch {
  PipelinePointer pipeline;
  Index last_task;
  /// Where its arguments start in the table, in 64-bit entries.
  size_t first_entry = 0;
  bool waits = false;
  std::vector<Index> sizes;
  int first_slot = 0;
};

/// The shader of the first kernel with some body. Later ones differ only in their arguments.
struct SharedShader {
  const Kernel* kernel = nullptr;
  PipelinePointer pipeline;
  std::vector<TableEntry> table;

  TableEntry entry_for(const Kernel& other, TableEntry entry) const {
    if (entry.kind == TableEntry::Kind::Parameter) {
      entry.number += other.first_slot;
    } else {
      const auto memory = std::ranges::find(kernel->memories, entry.number, &codegen::Memory::slot);
      entry.number = other.memories[memory - kernel->memories.begin()].slot;
    }
    return entry;
  }
};

struct Grid {
  uint32_t width = 0;
  uint32_t height = 0;
};

class VulkanExecutable final : public Executable {
 public:
  VulkanExecutable(std::span<const Kernel> kernels, const codegen::Target& target, Runtime& runtime)
      : runtime_(runtime), context_(runtime.context), grid_width_(target.gpu.grid_width) {
    codegen::Hazards hazards;
    std::unordered_map<const codegen::Block*, SharedShader> originals;
    for (const Kernel& kernel : kernels) {
      process::check_interruption();
      SharedShader& original = originals[kernel.body.get()];
      if (original.kernel == nullptr) {
        const codegen::spirv::Shader shader = codegen::spirv::emit(kernel, target);
        original = {&kernel, runtime.pipelines.find(shader), shader.table};
      }
      launches_.push_back({original.pipeline, kernel.task.upper(), entries_.size(),
                           hazards.add(kernel), kernel.sizes, kernel.first_slot});
      for (const TableEntry& entry : original.table) {
        entries_.push_back(original.entry_for(kernel, entry));
      }
      for (int slot = 0; slot < std::ssize(kernel.sizes); ++slot) {
        size_slots_.insert(kernel.first_slot + slot);
      }
    }
    if (table_bytes() > context_.staging().size()) {
      throw DeviceError("a plan's kernels have more arguments than the limit of " +
                        std::to_string(context_.staging().size() / 8) + "; realize a part first");
    }
    table_ = runtime.allocator.allocate(table_bytes(), false);
    const Context::Lock lock = context_.lock();
    commands_ = context_.allocate_commands();
  }
  VulkanExecutable(const VulkanExecutable&) = delete;
  VulkanExecutable& operator=(const VulkanExecutable&) = delete;

  ~VulkanExecutable() override { context_.free_commands(commands_); }

  void run(std::span<const BufferPointer> slots,
           std::span<const uint64_t> parameters) const override {
    const Context::Lock lock = context_.lock();
    std::vector<uint64_t> sizes;
    sizes.reserve(size_slots_.size());
    for (const int slot : size_slots_) sizes.push_back(parameters[slot]);
    if (recorded_ != sizes) {
      recorded_.reset();
      record(parameters);
      recorded_ = std::move(sizes);
    }
    submit(slots, parameters);
  }

  std::vector<double> run_timed(std::span<const BufferPointer> slots,
                                std::span<const uint64_t> parameters) const override {
    const VkPhysicalDeviceLimits& limits = context_.adapter().properties.limits;
    if (limits.timestampComputeAndGraphics == VK_FALSE) {
      run(slots, parameters);
      return {};
    }
    const Context::Lock lock = context_.lock();
    const Functions& vk = context_.vk();
    std::vector<uint64_t> ticks(launches_.size() + 1);
    const VkQueryPoolCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                       .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                       .queryCount = static_cast<uint32_t>(ticks.size())};
    VkQueryPool clock = VK_NULL_HANDLE;
    check(vk.CreateQueryPool(context_.device(), &wanted, nullptr, &clock), "vkCreateQueryPool");
    const absl::Cleanup destroy = [&] { vk.DestroyQueryPool(context_.device(), clock, nullptr); };
    recorded_.reset();
    record(parameters, clock);
    submit(slots, parameters);
    // The kernels have run, so a clock that fails or wraps must not fail the run.
    const VkResult read = vk.GetQueryPoolResults(
        context_.device(), clock, 0, wanted.queryCount, sizeof(uint64_t) * ticks.size(),
        ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    if (read != VK_SUCCESS || !std::ranges::is_sorted(ticks)) return {};
    std::vector<double> seconds(launches_.size());
    for (size_t number = 0; number < seconds.size(); ++number) {
      seconds[number] =
          1e-9 * limits.timestampPeriod * static_cast<double>(ticks[number + 1] - ticks[number]);
    }
    return seconds;
  }

 private:
  void submit(std::span<const BufferPointer> slots, std::span<const uint64_t> parameters) const {
    std::byte* next = context_.staging().data();
    for (const TableEntry& entry : entries_) {
      const uint64_t bits = entry.kind == TableEntry::Kind::Parameter
                                ? parameters[entry.number]
                                : dynamic_cast<const DeviceBuffer&>(*slots[entry.number]).address();
      std::memcpy(next, &bits, sizeof bits);
      next += sizeof bits;
    }
    context_.submit(commands_);
    runtime_.launches += std::ssize(launches_);
  }

  size_t table_bytes() const { return sizeof(uint64_t) * std::max<size_t>(entries_.size(), 1); }

  Grid grid_of(const Dispatch& launch, std::span<const uint64_t> parameters) const {
    symbolic::Substitution sizes;
    for (size_t slot = 0; slot < launch.sizes.size(); ++slot) {
      sizes.emplace_back(launch.sizes[slot],
                         static_cast<int64_t>(parameters[launch.first_slot + slot]));
    }
    const int64_t tasks = std::max<int64_t>(evaluate(launch.last_task, sizes) + 1, 0);
    const int64_t height = (tasks + grid_width_ - 1) / grid_width_;
    const uint32_t limit = context_.adapter().properties.limits.maxComputeWorkGroupCount[1];
    if (height > limit) {
      throw DeviceError("a kernel has " + std::to_string(tasks) + " workgroups, but " +
                        context_.name() + " has a maxComputeWorkGroupCount of " +
                        std::to_string(grid_width_) + " by " + std::to_string(limit));
    }
    return {static_cast<uint32_t>(std::min(tasks, grid_width_)), static_cast<uint32_t>(height)};
  }

  /// With a `clock`, no kernels overlap, and the time is noted before each and after the last.
  void record(std::span<const uint64_t> parameters, VkQueryPool clock = VK_NULL_HANDLE) const {
    std::vector<Grid> grids;
    grids.reserve(launches_.size());
    for (const Dispatch& launch : launches_) grids.push_back(grid_of(launch, parameters));

    const Functions& vk = context_.vk();
    context_.record(commands_, [&] {
      // Every workgroup reads the table, so it must not stay in the host's memory.
      const VkBufferCopy table{0, table_->offset, table_bytes()};
      vk.CmdCopyBuffer(commands_, context_.staging_buffer(), table_->buffer, 1, &table);
      const bool is_timed = clock != VK_NULL_HANDLE;
      const auto note_time = [&](size_t number) {
        vk.CmdWriteTimestamp(commands_, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, clock, number);
      };
      if (is_timed) vk.CmdResetQueryPool(commands_, clock, 0, launches_.size() + 1);
      for (size_t number = 0; number < launches_.size(); ++number) {
        const Dispatch& launch = launches_[number];
        if (number == 0 || launch.waits || is_timed) context_.barrier(commands_);
        if (is_timed) note_time(number);
        if (grids[number].width == 0) continue;
        codegen::spirv::PushConstants pushed;
        const size_t count = std::min(launch.sizes.size(), codegen::spirv::kMostPushedSizes);
        std::ranges::copy(parameters.subspan(launch.first_slot, count), pushed.sizes);
        pushed.table = table_->address + (sizeof(uint64_t) * launch.first_entry);
        vk.CmdBindPipeline(commands_, VK_PIPELINE_BIND_POINT_COMPUTE, launch.pipeline.get());
        vk.CmdPushConstants(commands_, context_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                            sizeof pushed, &pushed);
        vk.CmdDispatch(commands_, grids[number].width, grids[number].height, 1);
      }
      if (is_timed) note_time(launches_.size());
    });
  }

  Runtime& runtime_;
  Context& context_;
  int64_t grid_width_;
  /// The scalar arguments that are some dispatch's symbolic sizes.
  std::set<int> size_slots_;
  std::vector<Dispatch> launches_;
  std::vector<TableEntry> entries_;
  Allocator::RegionPointer table_;
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
  /// The sizes that `commands_` is for. The context's lock guards it.
  mutable std::optional<std::vector<uint64_t>> recorded_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::span<const Kernel> kernels,
                                            const codegen::Target& target, Runtime& runtime) {
  auto executable = std::make_unique<VulkanExecutable>(kernels, target, runtime);
  ++runtime.compilations;
  return executable;
}

}  // namespace quorem::backends::vulkan
