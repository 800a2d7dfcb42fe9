#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/vulkan/context.h"

namespace quorem::backends::vulkan {

/// Some bytes of a block of memory.
struct Region {
  VkBuffer buffer = VK_NULL_HANDLE;
  VkDeviceSize offset = 0;
  VkDeviceAddress address = 0;
  /// Null unless the host can read them.
  const std::byte* mapped = nullptr;
};

/// A rectangle of a grid's workgroups.
struct GridPart {
  uint32_t left = 0;
  uint32_t top = 0;
  uint32_t width = 0;
  uint32_t height = 0;
};

/// A device's stream of commands, which run in order while the host goes on. So memory may be given
/// to a later command as soon as the last one that uses it is queued.
///
/// Commands gather in a *batch*, which is one submission, and is short enough for a driver's
/// watchdog. A timeline semaphore counts the batches that have run. Any thread may call any method.
/// Those that wait do so with no lock, and hear Ctrl-C. All throw DeviceError once the device is
/// lost.
class Queue {
 public:
  /// The number of a batch, from 1.
  using Serial = uint64_t;

  struct Dispatch {
    const std::shared_ptr<VkPipeline_T>& pipeline;
    /// The queue fills in the table's address.
    codegen::spirv::PushConstants pushed;
    std::span<const uint64_t> table;
    GridPart grid;
    double work = 0;
    /// Whether it needs a barrier after the earlier commands.
    bool waits = false;
  };

  explicit Queue(Context& context);

  /// The most work that a batch should hold, as a WorkEstimate counts it.
  double most_work() const { return most_work_; }

  // These return the batch that finishes the command. They wait only if all batches are in use.
  Serial dispatch(const Dispatch& dispatch);
  Serial upload(std::span<const std::byte> bytes, const Region& to);
  Serial copy(const Region& from, const Region& to, VkDeviceSize size);
  /// Any other command, after a barrier.
  Serial record(const std::function<void(VkCommandBuffer)>& command);

  /// Waits for all earlier commands too.
  void download(const Region& from, std::span<std::byte> bytes);

  /// Submits the open batch, if there is one.
  void flush();
  void wait(Serial serial);
  void synchronize();
  /// Holds `resource` until all that is queued has run. Never throws.
  void keep(std::shared_ptr<const void> resource);

 private:
  static constexpr size_t kBatches = 8;
  using Lock = std::unique_lock<std::mutex>;

  /// Bytes to copy from a batch's staging memory once it has run.
  struct Read {
    size_t offset = 0;
    std::span<std::byte> to;
  };

  /// How much of a batch some commands take.
  struct Load {
    int commands = 1;
    double work = 0;
    size_t table_bytes = 0;
    size_t staged_bytes = 0;
  };

  struct Batch {
    /// The copy of the tables to the device, and then the commands.
    std::array<VkCommandBuffer, 2> commands{};
    Load load;
    std::vector<Read> reads;
    std::vector<std::shared_ptr<const void>> kept;
  };

  Lock lock();
  /// Returns the lock once the open batch has room for `load`.
  Lock reserve(const Load& load);

  // The rest need the lock.
  Batch& batch(Serial serial) { return batches_.at(serial % kBatches); }
  VkCommandBuffer commands() { return batch(opened_).commands[1]; }
  /// Adds `load` to the open batch, after a barrier if it `waits`.
  void add(const Load& load, bool waits);
  /// Where the open batch's next staged bytes go.
  size_t next_staged();
  void begin(VkCommandBuffer buffer);
  void barrier(VkCommandBuffer buffer) const;
  void submit();
  /// Finishes the reads, and drops the resources, of the batches that have run.
  void retire();
  void check_health();

  VkResult wait_for(Serial serial, uint64_t nanoseconds) const;

  Context& context_;
  const Functions& vk_;
  const double most_work_;
  VkQueue queue_ = VK_NULL_HANDLE;
  VkSemaphore finished_ = VK_NULL_HANDLE;
  /// Each batch has a part of it: first its tables, and then what it uploads and downloads.
  MemoryBlock staging_;
  /// The tables of the batch that is running. Every workgroup reads one, so they must not stay in
  /// the host's memory.
  MemoryBlock tables_;

  std::mutex mutex_;
  std::array<Batch, kBatches> batches_;
  /// The last batch to reach each state.
  Serial opened_ = 0;
  Serial submitted_ = 0;
  Serial retired_ = 0;
  bool is_lost_ = false;
};

}  // namespace quorem::backends::vulkan
