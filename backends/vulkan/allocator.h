#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "backends/device.h"
#include "backends/vulkan/context.h"

namespace quorem::backends::vulkan {

/// Suballocates device memory from large blocks, since a driver's allocations are slow and may be
/// as few as 4096. All blocks are alike (one memory type, one buffer, never mapped), so a best-fit
/// free list is enough.
class Allocator {
 public:
  static constexpr VkDeviceSize kAlignment = 256;

  struct Region {
    VkBuffer buffer = VK_NULL_HANDLE;
    VkDeviceSize offset = 0;
    VkDeviceAddress address = 0;
  };
  using RegionPointer = std::shared_ptr<const Region>;

  explicit Allocator(Context& context);

  /// Throws MemoryError. A region that is not `is_counted` stays out of the statistics.
  RegionPointer allocate(size_t bytes, bool is_counted = true);

  /// Only the counts of bytes are filled in.
  Statistics statistics() const;
  void reset_peak_bytes();

 private:
  struct Pool {
    MemoryBlock block;
    /// The free list: sizes by offset. Adjacent ranges are coalesced.
    std::map<VkDeviceSize, VkDeviceSize> gaps;

    bool is_unused() const { return !gaps.empty() && gaps.begin()->second == block.size; }
  };

  Pool& add_pool(VkDeviceSize size, size_t bytes);
  void release(Pool& pool, VkDeviceSize offset, VkDeviceSize size, int64_t counted);
  /// Frees unused pools, the oldest first, until they hold at most `kept` bytes.
  void trim(VkDeviceSize kept);

  Context& context_;
  /// The most bytes that unused pools keep.
  VkDeviceSize cache_limit_;
  mutable std::mutex mutex_;
  std::list<Pool> pools_;
  VkDeviceSize reserved_ = 0;
  Statistics statistics_;
};

}  // namespace quorem::backends::vulkan
