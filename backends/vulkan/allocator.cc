#include "backends/vulkan/allocator.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <string>

#include "backends/cpu/cgroup.h"
#include "quorem/errors.h"

namespace quorem::backends::vulkan {
namespace {

/// A shared block holds this many of the largest regions that share, so it wastes at most one part
/// in so many. A block of one region may exceed it by no more.
constexpr VkDeviceSize kRegionsInBlock = 16;
constexpr VkDeviceSize kLeastBlockBytes = VkDeviceSize{32} << 20;
constexpr VkDeviceSize kReadableBlockBytes = VkDeviceSize{1} << 20;
constexpr VkDeviceSize kMostCachedBytes = VkDeviceSize{1} << 30;

[[noreturn]] void refuse(const Context& context, size_t bytes, const std::string& reason) {
  throw MemoryError("cannot allocate " + std::to_string(bytes) + " bytes on " + context.name() +
                    ": " + reason);
}

VkDeviceSize rounded_up(VkDeviceSize size, VkDeviceSize step) {
  return (size + step - 1) / step * step;
}

/// Regions any larger can fill the heap with half of the allocations that the driver allows.
VkDeviceSize largest_shared(const Context& context) {
  const uint32_t allowed = context.adapter().properties.limits.maxMemoryAllocationCount;
  return std::max(kLeastBlockBytes / kRegionsInBlock,
                  std::bit_ceil(2 * context.heap_size() / allowed));
}

}  // namespace

Allocator::Allocator(Context& context, Queue& queue)
    : context_(context),
      queue_(queue),
      cache_limit_(std::min(kMostCachedBytes, context.heap_size() / 4)),
      largest_shared_(largest_shared(context)) {
  // Any other device uses the host's memory, which counts toward a container's limit.
  if (context.adapter().properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) return;
  if (const std::optional<int64_t> limit = cpu::cgroup_memory("/")) {
    cache_limit_ = std::min<VkDeviceSize>(cache_limit_, *limit / 16);
  }
}

Allocator::RegionPointer Allocator::allocate(size_t bytes) {
  context_.check_process();
  const VkDeviceSize limit = context_.adapter().largest_allocation / kAlignment * kAlignment;
  if (bytes > limit) {
    refuse(context_, bytes, "its maxMemoryAllocationSize is " + std::to_string(limit));
  }
  const VkDeviceSize size = rounded_up(std::max<size_t>(bytes, 1), kAlignment);
  std::unique_lock lock(mutex_);
  Gap gap = find_room(size);
  if (gap.pool == nullptr) {
    trim(0);
    // The driver gets the blocks back once the queued commands have run.
    lock.unlock();
    queue_.synchronize();
    lock.lock();
    gap = find_any_room(size);
  }
  if (gap.pool == nullptr) {
    refuse(context_, bytes,
           "it is out of memory, with " + std::to_string(statistics_.live_bytes) + " of its " +
               std::to_string(context_.heap_size()) + " bytes in tensors");
  }
  Pool* const pool = gap.pool;
  const VkDeviceSize offset = gap.offset;
  const VkDeviceSize room = pool->gaps.at(offset);
  if (room > size) pool->gaps.emplace(offset + size, room - size);
  pool->gaps.erase(offset);
  statistics_.live_bytes += static_cast<int64_t>(bytes);
  statistics_.peak_bytes = std::max(statistics_.peak_bytes, statistics_.live_bytes);
  lock.unlock();
  const MemoryBlock& block = pool->block;
  return {new Region{block.buffer, offset, block.address + offset,
                     block.mapped != nullptr ? block.mapped + offset : nullptr},
          [this, pool, size, bytes](const Region* region) {
            release(*pool, region->offset, size, bytes);
            delete region;
          }};
}

Allocator::Gap Allocator::find_room(VkDeviceSize size) {
  if (size == kAlignment) {
    Gap gap = best_fit(size, [](const Pool& pool) { return pool.block.mapped != nullptr; });
    if (gap.pool == nullptr && has_readable_memory_) {
      gap = add_pool(kReadableBlockBytes, false, MemoryKind::Readable);
      has_readable_memory_ = gap.pool != nullptr;
    }
    if (gap.pool != nullptr) return gap;
  }
  const bool shares = size <= largest_shared_;
  const Gap gap = best_fit(size, [&](const Pool& pool) {
    return shares ? pool.is_shared
                  : pool.is_unused() && pool.block.size <= size + (size / kRegionsInBlock);
  });
  if (gap.pool != nullptr) return gap;
  // A little slack lets a tensor that grows from run to run find its block again.
  const VkDeviceSize wanted = shares ? largest_shared_ * kRegionsInBlock
                                     : rounded_up(size, std::bit_floor(size) / kRegionsInBlock / 4);
  return add_pool(std::min(wanted, context_.adapter().largest_allocation), shares,
                  MemoryKind::Device);
}

Allocator::Gap Allocator::find_any_room(VkDeviceSize size) {
  Gap gap = find_room(size);
  if (gap.pool == nullptr) gap = best_fit(size, [](const Pool&) { return true; });
  return gap.pool != nullptr ? gap : add_pool(size, false, MemoryKind::Device);
}

Allocator::Gap Allocator::best_fit(VkDeviceSize size,
                                   const std::function<bool(const Pool&)>& suits) {
  Gap best;
  VkDeviceSize room = UINT64_MAX;
  for (Pool& pool : pools_) {
    if (pool.gaps.empty() || !suits(pool)) continue;
    for (const auto& [offset, length] : pool.gaps) {
      if (length < size || length >= room) continue;
      best = {&pool, offset};
      room = length;
      if (room == size) return best;
    }
  }
  return best;
}

Allocator::Gap Allocator::add_pool(VkDeviceSize size, bool is_shared, MemoryKind kind) {
  // Some drivers would go past the heap, and leave the system to deal with it.
  if (reserved_ + size > context_.heap_size()) return {};
  try {
    pools_.push_back({context_.allocate_block(size, kind), is_shared, {{0, size}}});
  } catch (const MemoryError&) {
    return {};
  }
  reserved_ += size;
  return {&pools_.back()};
}

void Allocator::release(Pool& pool, VkDeviceSize offset, VkDeviceSize size, size_t bytes) {
  if (!context_.instance().is_in_own_process()) return;
  const std::scoped_lock lock(mutex_);
  statistics_.live_bytes -= static_cast<int64_t>(bytes);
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
    queue_.keep({nullptr, [&context = context_, block = pool.block](const void*) {
                   context.free_block(block);
                 }});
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
