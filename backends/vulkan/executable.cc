#include "backends/vulkan/executable.h"

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "backends/vulkan/work.h"
#include "codegen/ir/kernel/analysis.h"
#include "codegen/ir/tables.h"
#include "codegen/passes/hazards.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::Kernel;
using codegen::spirv::TableEntry;
using symbolic::Index;

/// A kernel with less than this share of a batch's work at its largest sizes is taken to have that.
constexpr double kNegligibleShare = 1.0 / 256;

struct KernelLaunch {
  PipelinePointer pipeline;
  const WorkEstimate* work = nullptr;
  Index last_task;
  bool waits = false;
  std::vector<Index> sizes;
  int first_slot = 0;
  std::vector<TableEntry> table;
  std::vector<int> written_slots;
};

/// The shader of the first kernel with some body. Later ones differ only in their arguments.
struct SharedShader {
  const Kernel* kernel = nullptr;
  PipelinePointer pipeline;
  std::vector<TableEntry> table;
  const WorkEstimate* work = nullptr;
  /// For each memory.
  std::vector<bool> written;

  TableEntry entry_for(const Kernel& other, TableEntry entry) const {
    if (entry.kind == TableEntry::Kind::Parameter) {
      entry.number += other.first_slot;
    } else if (entry.kind == TableEntry::Kind::Address) {
      const auto memory = std::ranges::find(kernel->memories, entry.number, &codegen::Memory::slot);
      entry.number = other.memories[memory - kernel->memories.begin()].slot;
    }
    return entry;
  }
};

/// A buffer that a Vulkan executable is given was made by its device.
DeviceBuffer& device_buffer(const BufferPointer& buffer) {
  return static_cast<DeviceBuffer&>(*buffer);
}

class VulkanExecutable final : public Executable {
 public:
  VulkanExecutable(std::span<const Kernel> kernels, const codegen::Target& target, Runtime& runtime)
      : runtime_(runtime),
        context_(runtime.context),
        queue_(runtime.queue),
        grid_width_(target.gpu.grid_width) {
    codegen::Hazards hazards;
    std::unordered_map<const codegen::Block*, SharedShader> originals;
    for (const Kernel& kernel : kernels) {
      process::check_interruption();
      SharedShader& original = originals[kernel.body.get()];
      if (original.kernel == nullptr) {
        const codegen::spirv::Shader shader = codegen::spirv::emit(kernel, target);
        original = {&kernel, runtime.pipelines.find(shader), shader.table,
                    &estimates_.emplace_back(kernel, target.gpu), effects_of(kernel).written};
      }
      KernelLaunch launch{original.pipeline,   original.work, kernel.task.upper(),
                          hazards.add(kernel), kernel.sizes,  kernel.first_slot};
      for (const TableEntry& entry : original.table) {
        launch.table.push_back(original.entry_for(kernel, entry));
        if (entry.kind == TableEntry::Kind::Constants) upload_constants(entry.number);
      }
      for (size_t number = 0; number < kernel.memories.size(); ++number) {
        const int slot = kernel.memories[number].slot;
        if (slot >= 0 && original.written[number]) launch.written_slots.push_back(slot);
      }
      launches_.push_back(std::move(launch));
    }
  }

  void run(std::span<const BufferPointer> slots,
           std::span<const uint64_t> parameters) const override {
    add_launches(slots, parameters, [](size_t /*number*/) {});
  }

  std::vector<double> run_timed(std::span<const BufferPointer> slots,
                                std::span<const uint64_t> parameters) const override {
    if (!context_.adapter().has_timestamps) return Executable::run_timed(slots, parameters);
    context_.check_process();
    const Functions& vk = context_.vk();
    std::vector<uint64_t> ticks(launches_.size() + 1);
    const VkQueryPoolCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                       .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                       .queryCount = static_cast<uint32_t>(ticks.size())};
    VkQueryPool clock = VK_NULL_HANDLE;
    check(vk.CreateQueryPool(context_.device(), &wanted, nullptr, &clock), "vkCreateQueryPool");
    const absl::Cleanup destroy = [&] {
      queue_.keep({nullptr, [&context = context_, clock](const void*) {
                     context.vk().DestroyQueryPool(context.device(), clock, nullptr);
                   }});
    };
    // Each timestamp follows a barrier, so no kernels overlap.
    const auto note_time = [&](size_t number) {
      return queue_.record([&](VkCommandBuffer commands) {
        if (number == 0) vk.CmdResetQueryPool(commands, clock, 0, wanted.queryCount);
        vk.CmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, clock, number);
      });
    };
    add_launches(slots, parameters, note_time);
    queue_.wait(note_time(launches_.size()));
    // The kernels have run, so a clock that fails or wraps must not fail the run.
    const VkResult read = vk.GetQueryPoolResults(
        context_.device(), clock, 0, wanted.queryCount, sizeof(uint64_t) * ticks.size(),
        ticks.data(), sizeof(uint64_t), VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT);
    if (read != VK_SUCCESS || !std::ranges::is_sorted(ticks)) return {};
    const double period = 1e-9 * context_.adapter().properties.limits.timestampPeriod;
    std::vector<double> seconds(launches_.size());
    for (size_t number = 0; number < seconds.size(); ++number) {
      seconds[number] = period * static_cast<double>(ticks[number + 1] - ticks[number]);
    }
    return seconds;
  }

 private:
  struct Grid {
    int64_t tasks = 0;
    double work_of_task = 0;
  };

  void upload_constants(int table) {
    if (constants_.contains(table)) return;
    const auto bytes = std::as_bytes(words_of(static_cast<codegen::Table>(table)));
    queue_.upload(bytes, *(constants_[table] = runtime_.allocator.allocate(bytes.size())));
  }

  uint64_t word_of(const TableEntry& entry, std::span<const BufferPointer> slots,
                   std::span<const uint64_t> parameters) const {
    if (entry.kind == TableEntry::Kind::Parameter) return parameters[entry.number];
    return entry.kind == TableEntry::Kind::Address ? device_buffer(slots[entry.number]).address()
                                                   : constants_.at(entry.number)->address;
  }

  Grid grid_of(const KernelLaunch& launch, std::span<const uint64_t> parameters) const {
    symbolic::Substitution sizes;
    for (size_t slot = 0; slot < launch.sizes.size(); ++slot) {
      sizes.emplace_back(launch.sizes[slot],
                         static_cast<int64_t>(parameters[launch.first_slot + slot]));
    }
    const int64_t tasks = std::max<int64_t>(evaluate(launch.last_task, sizes) + 1, 0);
    const uint32_t limit = context_.adapter().properties.limits.maxComputeWorkGroupCount[1];
    if ((tasks + grid_width_ - 1) / grid_width_ > limit) {
      throw DeviceError("a kernel has " + std::to_string(tasks) + " workgroups, but " +
                        context_.name() + " has a maxComputeWorkGroupCount of " +
                        std::to_string(grid_width_) + " by " + std::to_string(limit));
    }
    const double most = launch.work->most();
    const bool is_slight =
        most * static_cast<double>(tasks) < kNegligibleShare * queue_.most_work();
    return {tasks, is_slight ? most : launch.work->at(sizes)};
  }

  /// Calls `prepare` with each launch's number, and then queues that launch.
  template <class Prepare>
  void add_launches(std::span<const BufferPointer> slots, std::span<const uint64_t> parameters,
                    Prepare prepare) const {
    // A grid that is too large is refused before any kernel overwrites a donated input.
    std::vector<Grid> grids;
    grids.reserve(launches_.size());
    for (const KernelLaunch& launch : launches_) grids.push_back(grid_of(launch, parameters));
    std::vector<uint64_t> table;
    bool waits = true;
    for (size_t number = 0; number < launches_.size(); ++number) {
      const KernelLaunch& launch = launches_[number];
      prepare(number);
      waits = waits || launch.waits;
      if (grids[number].tasks == 0) continue;
      table.clear();
      for (const TableEntry& entry : launch.table) {
        table.push_back(word_of(entry, slots, parameters));
      }
      Queue::Dispatch dispatch{
          .pipeline = launch.pipeline, .table = table, .waits = std::exchange(waits, false)};
      const size_t count = std::min(launch.sizes.size(), codegen::spirv::kMostPushedSizes);
      std::ranges::copy(parameters.subspan(launch.first_slot, count), dispatch.pushed.sizes);
      const Queue::Serial serial = add_grid(dispatch, grids[number]);
      for (const int slot : launch.written_slots) {
        device_buffer(slots[slot]).written = serial;
        // The host then need not wait for the later kernels too.
        if (slots[slot]->is_awaited) queue_.flush();
      }
    }
    runtime_.launches += std::ssize(launches_);
  }

  /// Queues the grid as whole rows, or else as parts of one, each of which fits in a batch.
  Queue::Serial add_grid(Queue::Dispatch& dispatch, const Grid& grid) const {
    const auto most = static_cast<int64_t>(
        std::clamp(queue_.most_work() / grid.work_of_task, 1.0, static_cast<double>(grid.tasks)));
    Queue::Serial serial = 0;
    for (int64_t first = 0; first < grid.tasks;) {
      const int64_t left = first % grid_width_;
      const int64_t count = std::min(most, grid.tasks - first);
      const int64_t width = std::min(count, grid_width_ - left);
      const int64_t height = left == 0 ? count / width : 1;
      dispatch.grid = {static_cast<uint32_t>(left), static_cast<uint32_t>(first / grid_width_),
                       static_cast<uint32_t>(width), static_cast<uint32_t>(height)};
      dispatch.work = grid.work_of_task * static_cast<double>(width * height);
      serial = queue_.dispatch(dispatch);
      dispatch.waits = false;
      first += width * height;
    }
    return serial;
  }

  Runtime& runtime_;
  Context& context_;
  Queue& queue_;
  int64_t grid_width_;
  std::deque<WorkEstimate> estimates_;
  std::vector<KernelLaunch> launches_;
  /// By the number of their Table.
  std::map<int, Allocator::RegionPointer> constants_;
};

}  // namespace

std::unique_ptr<Executable> make_executable(std::span<const Kernel> kernels,
                                            const codegen::Target& target, Runtime& runtime) {
  auto executable = std::make_unique<VulkanExecutable>(kernels, target, runtime);
  ++runtime.compilations;
  return executable;
}

}  // namespace quorem::backends::vulkan
