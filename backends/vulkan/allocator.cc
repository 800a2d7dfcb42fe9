#include "backends/vulkan/allocator.h"

#include <algorithm>
#include <iterator>
#include <string>

#include "backends/cpu/cgroup.h"
#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

constexpr VkDeviceSize kBlockBytes = VkDeviceSize{64} << 20;
constexpr VkDeviceSize kMostCachedBytes = VkDeviceSize{1} << 30;

[[noreturn]] void refuse(const Context& context, size_t bytes, const std::string& reason) {
  throw MemoryError("cannot allocate " + std::to_string(bytes) + " bytes on " + context.name() +
                    ": " + reason);
}

}  // namespace

Allocator::Allocator(Context& context)
    : context_(context), cache_limit_(std::min(kMostCachedBytes, context.heap_size() / 4)) {
  // Any other device uses the host's memory, which counts toward a container's limit.
  if (context.adapter().properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return;
  if (const std::optional<int64_t> limit = cpu::cgroup_memory("/")) {
    cache_limit_ = std::min<VkDeviceSize>(cache_limit_, *limit / 16);
  }
}

Allocator::RegionPointer Allocator::allocate(size_t bytes, bool is_counted) {
  context_.check_process();
  const VkDeviceSize limit = context_.adapter().largest_allocation / kAlignment * kAlignment;
  if (bytes > limit) {
    refuse(context_, bytes, "its maxMemoryAllocationSize is " + std::to_string(limit));
  }
  const VkDeviceSize size = (std::max<size_t>(bytes, 1) + kAlignment - 1) / kAlignment * kAlignment;
  std::unique_lock lock(mutex_);
  Pool* pool = nullptr;
  VkDeviceSize offset = 0;
  VkDeviceSize room = UINT64_MAX;
  for (Pool& candidate : pools_) {
    // A small region must not keep a large block alive.
    if (candidate.block.size > std::max(kBlockBytes, 2 * size)) continue;
    for (const auto& [start, length] : candidate.gaps) {
      if (length < size || length >= room) continue;
      pool = &candidate;
      offset = start;
      room = length;
    }
  }
  if (pool == nullptr) {
    pool = &add_pool(size, bytes);
    room = pool->block.size;
  }
  if (room > size) pool->gaps.emplace(offset + size, room - size);
  pool->gaps.erase(offset);
  const int64_t counted = is_counted ? static_cast<int64_t>(bytes) : 0;
  statistics_.live_bytes += counted;
  statistics_.peak_bytes = std::max(statistics_.peak_bytes, statistics_.live_bytes);
  lock.unlock();
  return {new Region{pool->block.buffer, offset, pool->block.address + offset},
          [this, pool, size, counted](const Region* region) {
            release(*pool, region->offset, size, counted);
            delete region;
          }};
}

Allocator::Pool& Allocator::add_pool(VkDeviceSize size, size_t bytes) {
  // First a whole block; then, with the cache emptied, no more than is needed.
  for (const VkDeviceSize wanted : {std::max(size, kBlockBytes), size}) {
    try {
      // Some drivers would go past the heap, and leave the system to deal with it.
      if (reserved_ + wanted <= context_.heap_size()) {
        pools_.push_back({context_.allocate_block(wanted), {{0, wanted}}});
        reserved_ += wanted;
        return pools_.back();
      }
    } catch (const MemoryError&) {  // NOLINT(bugprone-empty-catch): reported below, with its size.
    }
    trim(0);
  }
  refuse(context_, bytes,
         "it is out of memory, with " + std::to_string(statistics_.live_bytes) + " of its " +
             std::to_string(context_.heap_size()) + " bytes in tensors");
}

void Allocator::release(Pool& pool, VkDeviceSize offset, VkDeviceSize size, int64_t counted) {
  if (!context_.instance().is_in_own_process()) return;
  const std::scoped_lock lock(mutex_);
  statistics_.live_bytes -= counted;
  auto gap = pool.gaps.emplace(offset, size).first;
  if (gap != pool.gaps.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) --gap;
  for (auto next = std::next(gap);
       next != pool.gaps.end() && next->first == gap->first + gap->second;) {
    gap->second += next->second;
    next = pool.gaps.erase(next);
  }
  if (pool.is_unused()) trim(cache_limit_);
}

void Allocator::trim(VkDeviceSize kept) {
  VkDeviceSize unused = 0;
  for (const Pool& pool : pools_) unused += pool.is_unused() ? pool.block.size : 0;
  pools_.remove_if([&](const Pool& pool) {
    if (unused <= kept || !pool.is_unused()) return false;
    context_.free_block(pool.block);
    unused -= pool.block.size;
    reserved_ -= pool.block.size;
    return true;
  });
}

Statistics Allocator::statistics() const {
  context_.check_process();
  const std::scoped_lock lock(mutex_);
  Statistics statistics = statistics_;
  statistics.cached_bytes = static_cast<int64_t>(reserved_) - statistics.live_bytes;
  return statistics;
}

void Allocator::reset_peak_bytes() {
  context_.check_process();
  const std::scoped_lock lock(mutex_);
  statistics_.peak_bytes = statistics_.live_bytes;
}

}  // namespace quorem::backends::vulkan
