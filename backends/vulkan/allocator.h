#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "backends/device.h"
#include "backends/vulkan/queue.h"

namespace quorem::backends::vulkan {

/// A caching allocator of device memory, since a driver's allocations are slow and may be as few as
/// 4096. Small regions share blocks, by best fit. A large one has a block to itself, since the rest
/// of a shared one might suit nothing. The smallest lie where the host can read them.
///
/// A region that is freed is given out again at once, since the queue runs commands in order.
class Allocator {
 public:
  static constexpr VkDeviceSize kAlignment = 256;

  using RegionPointer = std::shared_ptr<const Region>;

  Allocator(Context& context, Queue& queue);

  /// Throws MemoryError.
  RegionPointer allocate(size_t bytes);

  /// Only the counts of bytes are filled in.
  Statistics statistics() const;
  void reset_peak_bytes();

 private:
  struct Pool {
    MemoryBlock block;
    bool is_shared = false;
    /// The free list: sizes by offset. Adjacent ranges are coalesced.
    std::map<VkDeviceSize, VkDeviceSize> gaps;

    bool is_unused() const { return !gaps.empty() && gaps.begin()->second == block.size; }
  };

  /// A pool, and the offset of one of its gaps.
  struct Gap {
    Pool* pool = nullptr;
    VkDeviceSize offset = 0;
  };

  // These give no pool if there is no room.
  Gap find_room(VkDeviceSize size);
  /// The last resort, which wastes no memory and minds no pool's purpose.
  Gap find_any_room(VkDeviceSize size);
  Gap best_fit(VkDeviceSize size, const std::function<bool(const Pool&)>& suits);
  Gap add_pool(VkDeviceSize size, bool is_shared, MemoryKind kind);

  void release(Pool& pool, VkDeviceSize offset, VkDeviceSize size, size_t bytes);
  /// Frees unused pools, the oldest first, until they hold at most `kept` bytes.
  void trim(VkDeviceSize kept);

  Context& context_;
  Queue& queue_;
  /// The most bytes that unused pools keep.
  VkDeviceSize cache_limit_;
  /// The largest region that shares a block.
  VkDeviceSize largest_shared_;
  mutable std::mutex mutex_;
  std::list<Pool> pools_;
  bool has_readable_memory_ = true;
  VkDeviceSize reserved_ = 0;
  Statistics statistics_;
};

}  // namespace quorem::backends::vulkan
