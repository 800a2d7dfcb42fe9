#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backends/device.h"

namespace quorem::backends::cpu {

/// A caching allocator, since page faults cost more than most kernels. Thread-safe.
class Allocator {
 public:
  static constexpr size_t kAlignment = 64;

  /// A huge page is resident as a whole, so a block that is only touched sparsely uses none.
  enum class Use : uint8_t { Whole, Sparse };

  struct Release {
    Allocator* allocator = nullptr;
    size_t bytes = 0;
    Use use = Use::Whole;
    void operator()(std::byte* data) const noexcept { allocator->release(data, bytes, use); }
  };
  using Block = std::unique_ptr<std::byte, Release>;

  /// The process's allocator, which is never destroyed and works after a fork.
  static Allocator& shared();

  /// How much freed memory is worth keeping on this machine, under a container's limit if any.
  static size_t cache_limit_for(std::optional<int64_t> memory_limit);

  /// It keeps at most `cache_limit` bytes of freed blocks, and must outlive those in use.
  /// `memory_limit` is a container's.
  explicit Allocator(size_t cache_limit, std::optional<int64_t> memory_limit = {});
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  ~Allocator();

  /// Uninitialised, and never null. Throws MemoryError.
  Block allocate(size_t bytes, Use use = Use::Whole);

  /// Only the counts of bytes are filled in.
  Statistics statistics() const;
  void reset_peak_bytes();

 private:
  /// Free blocks of one capacity and use. The last is the likeliest to be in the processor's
  /// caches.
  struct Bin {
    std::vector<std::byte*> blocks;
    uint64_t last_use = 0;
  };

  Bin& bin_for(size_t bytes, Use use);
  void release(std::byte* data, size_t bytes, Use use) noexcept;
  void shrink_cache(size_t limit) noexcept;

  const size_t cache_limit_;
  const size_t system_bytes_;
  /// The part of `system_bytes_` that a container lets this process fill.
  const size_t resident_bytes_;
  /// Two for each capacity, one for each use.
  std::vector<Bin> bins_;
  uint64_t clock_ = 0;
  size_t live_bytes_ = 0;
  size_t peak_bytes_ = 0;
  size_t cached_bytes_ = 0;
};

}  // namespace quorem::backends::cpu
