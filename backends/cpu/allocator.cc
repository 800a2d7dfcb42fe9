#include "backends/cpu/allocator.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <limits>
#include <new>

#include "absl/strings/str_cat.h"
#include "backends/cpu/cgroup.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(data, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(data, bytes)
#endif

namespace quorem::backends::cpu {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Size classes, in cache lines: 1 to 8, and then four steps to each doubling (10, 12, 14, 16, 20).
size_t bin_of(size_t bytes) {
  const size_t last_line = (std::max<size_t>(bytes, 1) - 1) / Allocator::kAlignment;
  const size_t shift = std::bit_width(last_line >> 3);
  return (4 * shift) + (last_line >> shift);
}

size_t capacity_of(size_t bin) {
  const size_t shift = bin < 8 ? 0 : (bin / 4) - 1;
  return ((bin - (4 * shift) + 1) << shift) * Allocator::kAlignment;
}

/// RAM plus swap, in bytes, with RAM capped at a container's limit `memory`.
size_t memory_and_swap(std::optional<int64_t> memory = {}) {
  struct sysinfo system{};
  if (sysinfo(&system) != 0) return memory.value_or(std::numeric_limits<int64_t>::max() / 2);
  const size_t installed = system.totalram * system.mem_unit;
  return std::min<size_t>(installed, memory.value_or(installed)) +
         (system.totalswap * system.mem_unit);
}

std::byte* take_from_system(size_t capacity, Allocator::Use use) {
  if (capacity < kHugePage) {
    return static_cast<std::byte*>(std::aligned_alloc(Allocator::kAlignment, capacity));
  }
  // Huge pages need their alignment, so map too much and return both ends.
  void* mapping = mmap(nullptr, capacity + kHugePage, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(mapping) % kHugePage;
  std::byte* data = static_cast<std::byte*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  munmap(data + capacity, kHugePage - before);
  madvise(data, capacity, use == Allocator::Use::Whole ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  return data;
}

void return_to_system(std::byte* data, size_t capacity) {
  ASAN_UNPOISON_MEMORY_REGION(data, capacity);
  if (capacity < kHugePage) {
    std::free(data);
  } else {
    munmap(data, capacity);
  }
}

[[noreturn]] void refuse(size_t bytes, size_t live_bytes) {
  auto size = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}) {
    if (size < 1024) break;
    size /= 1024;
    unit = larger;
  }
  throw MemoryError(absl::StrCat("cannot allocate ", size, " ", unit, " (", bytes,
                                 " bytes) on the CPU, where tensors already hold ", live_bytes,
                                 " bytes"));
}

}  // namespace

size_t Allocator::cache_limit_for(std::optional<int64_t> memory_limit) {
  const size_t machine = memory_and_swap();
  return std::min(std::min<size_t>(machine, memory_limit.value_or(machine)) / 16, size_t{1} << 30);
}

Allocator& Allocator::shared() {
  return process::made_once([] {
    const std::optional<int64_t> limit = cgroup_memory("/");
    return new Allocator(cache_limit_for(limit), limit);
  });
}

Allocator::Allocator(size_t cache_limit, std::optional<int64_t> memory_limit)
    : cache_limit_(cache_limit),
      system_bytes_(memory_and_swap()),
      resident_bytes_(memory_and_swap(memory_limit)),
      bins_(2 * (bin_of(system_bytes_) + 1)) {}

Allocator::~Allocator() { shrink_cache(0); }

Allocator::Bin& Allocator::bin_for(size_t bytes, Use use) {
  return bins_[(2 * bin_of(bytes)) + static_cast<size_t>(use)];
}

Allocator::Block Allocator::allocate(size_t bytes, Use use) {
  const auto lock = process::lock(process::Lock::Memory);
  // A system that overcommits would grant this, and kill the process when it was written.
  if (bytes > (use == Use::Whole ? resident_bytes_ : system_bytes_)) refuse(bytes, live_bytes_);

  const size_t capacity = capacity_of(bin_of(bytes));
  std::vector<std::byte*>& blocks = bin_for(bytes, use).blocks;
  std::byte* data = nullptr;
  if (blocks.empty()) {
    data = take_from_system(capacity, use);
    if (data == nullptr) {
      shrink_cache(0);
      data = take_from_system(capacity, use);
    }
    if (data == nullptr) refuse(bytes, live_bytes_);
    ASAN_POISON_MEMORY_REGION(data, capacity);
  } else {
    data = blocks.back();
    blocks.pop_back();
    cached_bytes_ -= capacity;
  }
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  live_bytes_ += bytes;
  peak_bytes_ = std::max(peak_bytes_, live_bytes_);
  return {data, Release{this, bytes, use}};
}

void Allocator::release(std::byte* data, size_t bytes, Use use) noexcept {
  const size_t capacity = capacity_of(bin_of(bytes));
  const auto lock = process::lock(process::Lock::Memory);
  live_bytes_ -= bytes;
  if (capacity > cache_limit_) {
    return_to_system(data, capacity);
    return;
  }
  shrink_cache(cache_limit_ - capacity);
  Bin& bin = bin_for(bytes, use);
  try {
    bin.blocks.push_back(data);
  } catch (const std::bad_alloc&) {
    return_to_system(data, capacity);
    return;
  }
  ASAN_POISON_MEMORY_REGION(data, capacity);
  bin.last_use = ++clock_;
  cached_bytes_ += capacity;
}

void Allocator::shrink_cache(size_t limit) noexcept {
  while (cached_bytes_ > limit) {
    const auto stalest = std::ranges::min_element(bins_, {}, [](const Bin& bin) {
      return bin.blocks.empty() ? std::numeric_limits<uint64_t>::max() : bin.last_use;
    });
    const size_t capacity = capacity_of((stalest - bins_.begin()) / 2);
    return_to_system(stalest->blocks.back(), capacity);
    stalest->blocks.pop_back();
    cached_bytes_ -= capacity;
  }
}

Statistics Allocator::statistics() const {
  const auto lock = process::lock(process::Lock::Memory);
  return {.live_bytes = static_cast<int64_t>(live_bytes_),
          .peak_bytes = static_cast<int64_t>(peak_bytes_),
          .cached_bytes = static_cast<int64_t>(cached_bytes_)};
}

void Allocator::reset_peak_bytes() {
  const auto lock = process::lock(process::Lock::Memory);
  peak_bytes_ = live_bytes_;
}

}  // namespace quorem::backends::cpu
