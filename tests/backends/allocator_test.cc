#include "backends/cpu/allocator.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <latch>
#include <limits>
#include <span>
#include <thread>
#include <vector>

#include "quorem/errors.h"
#include "tests/backends/support.h"
#include "tests/heap_use.h"

namespace quorem::backends::cpu {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;

TEST(Allocator, BlocksAreAlignedWholeAndApart) {
  Allocator allocator(0);
  std::vector<size_t> sizes = {0};
  for (size_t size = 1; size < 6 * kMebibyte; size += 1 + (size / 2)) sizes.push_back(size);
  std::vector<Allocator::Block> blocks;
  for (const size_t size : sizes) {
    const auto mark = static_cast<std::byte>(blocks.size());
    std::byte* data = blocks.emplace_back(allocator.allocate(size)).get();
    ASSERT_NE(data, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % (size < 2 * kMebibyte ? 64 : 2 * kMebibyte), 0);
    std::fill_n(data, size, mark);
  }
  for (size_t block = 0; block < blocks.size(); ++block) {
    const std::span bytes(blocks[block].get(), sizes[block]);
    EXPECT_EQ(std::ranges::count(bytes, static_cast<std::byte>(block)), std::ssize(bytes));
  }
}

TEST(Allocator, RoundsUpByAtMostAQuarter) {
  for (int64_t size = 1; size < (1 << 24); size += 1 + (size / 37)) {
    Allocator allocator(32 * kMebibyte);
    allocator.allocate(size).reset();
    EXPECT_GE(allocator.statistics().cached_bytes, size);
    EXPECT_LE(allocator.statistics().cached_bytes, size + std::max<int64_t>(size / 4, 63));
  }
}

TEST(Allocator, ASparseBlockIsResidentOnlyWhereItIsTouched) {
  Allocator allocator(32 * kMebibyte);
  std::fill_n(allocator.allocate(4 * kMebibyte).get(), 4 * kMebibyte, std::byte{1});
  const Allocator::Block block = allocator.allocate(4 * kMebibyte, Allocator::Use::Sparse);
  *block = std::byte{1};
  std::vector<unsigned char> pages(4 * kMebibyte / sysconf(_SC_PAGESIZE));
  ASSERT_EQ(mincore(block.get(), 4 * kMebibyte, pages.data()), 0);
  EXPECT_EQ(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }), 1);
}

TEST(Allocator, ReusesFreedBlocksAndCountsBytes) {
  Allocator allocator(16 * kMebibyte);
  const Allocator::Block kept = allocator.allocate(100);
  Allocator::Block block = allocator.allocate(4 * kMebibyte);
  const std::byte* freed = block.get();
  block.reset();
  EXPECT_EQ(allocator.statistics().live_bytes, 100);
  EXPECT_EQ(allocator.statistics().peak_bytes, 100 + (4 * kMebibyte));
  EXPECT_EQ(allocator.statistics().cached_bytes, 4 * kMebibyte);
  allocator.reset_peak_bytes();
  EXPECT_EQ(allocator.statistics().peak_bytes, 100);

  const Allocator::Block again = allocator.allocate((4 * kMebibyte) - 5);
  EXPECT_EQ(again.get(), freed);
  EXPECT_EQ(allocator.statistics().cached_bytes, 0);
}

TEST(Allocator, DropsTheStalestBlocksToStayInItsLimit) {
  Allocator allocator(7 * kMebibyte);
  for (const size_t size : {2, 1, 4, 8, 2}) allocator.allocate(size * kMebibyte).reset();
  EXPECT_EQ(allocator.statistics().cached_bytes, 7 * kMebibyte);
  allocator.allocate(3 * kMebibyte).reset();
  EXPECT_EQ(allocator.statistics().cached_bytes, (2 + 3) * kMebibyte);
}

TEST(Allocator, RefusesTooMuchWithItsSizeAndCarriesOn) {
  Allocator allocator(kMebibyte);
  EXPECT_THAT([&] { allocator.allocate(size_t{1} << 50); },
              throws<MemoryError>("1 PiB (1125899906842624 bytes)"));
  EXPECT_THROW(allocator.allocate(std::numeric_limits<size_t>::max()), MemoryError);
  EXPECT_NE(allocator.allocate(8), nullptr);
  EXPECT_EQ(allocator.statistics().peak_bytes, 8);
}

TEST(Allocator, KeepsWithinAContainersLimit) {
  constexpr int64_t kLimit = 160 * kMebibyte;
  Allocator allocator(Allocator::cache_limit_for(kLimit), kLimit);
  std::vector<Allocator::Block> blocks(37);
  for (Allocator::Block& block : blocks) block = allocator.allocate(kMebibyte);
  blocks.clear();
  EXPECT_EQ(allocator.statistics().cached_bytes, 10 * kMebibyte);

  struct sysinfo system{};
  ASSERT_EQ(sysinfo(&system), 0);
  EXPECT_THROW(allocator.allocate(kLimit + (system.totalswap * system.mem_unit) + 1), MemoryError);
}

TEST(Allocator, WorksInAChildForkedWhileAnotherThreadAllocates) {
  const auto allocates = [] { return Allocator::shared().allocate(256) != nullptr; };
  ASSERT_TRUE(allocates());
  std::atomic<bool> done = false;
  std::latch started(1);
  std::thread busy([&] {
    started.count_down();
    while (!done) {
      [[maybe_unused]] const HeapUse heap;
      allocates();
    }
  });
  started.wait();
  for (int round = 0; round < 20; ++round) EXPECT_TRUE(Child(allocates).succeeded());
  done = true;
  busy.join();
}

}  // namespace
}  // namespace quorem::backends::cpu
