#include "backends/device.h"

#include <array>
#include <numeric>
#include <thread>
#include <vector>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/toolchain/files.h"
#include "codegen/ir/kernel/builder.h"
#include "quorem/errors.h"
#include "tests/backends/support.h"

namespace quorem::backends {
namespace {

using codegen::InstructionSet;
using codegen::Kernel;
using codegen::Memory;
using codegen::Target;
using codegen::Values;
using symbolic::Index;

constexpr int64_t kWidth = 1500;

/// Reverses each row of one slot into another, by way of scratch. The rows are parameter 0.
Kernel reverse_rows(const Target& target, const std::string& name, int from, int to) {
  const Index rows = Index::variable("rows", 0, 1000);
  const Index row = Index::variable("row", 0, rows - 1);
  codegen::Builder builder(target);
  const int input = builder.declare({Memory::Space::Argument, DType::Int32, rows * kWidth, from});
  const int output = builder.declare({Memory::Space::Argument, DType::Int32, rows * kWidth, to});
  const int scratch = builder.declare({Memory::Space::Scratch, DType::Int32, kWidth});
  const Index i = Index::variable("i", 0, kWidth - 1);
  const auto copy = [&](const codegen::Location& source, const codegen::Location& destination) {
    builder.loop(i, {}, [&](const Values& none) {
      builder.store(destination, builder.load(source));
      return none;
    });
  };
  copy({input, (row * kWidth) + i}, {scratch, kWidth - 1 - i});
  copy({scratch, i}, {output, (row * kWidth) + i});
  return builder.finish(name, {rows}, row);
}

/// Slot 0 is reversed into slot 2, and that into slot 3. Slot 1 is unused.
std::unique_ptr<Executable> compile_round_trip(Device& device) {
  const std::array kernels = {reverse_rows(device.target(), "there", 0, 2),
                              reverse_rows(device.target(), "back", 2, 3)};
  return device.compile(kernels, device.target());
}

std::vector<int32_t> contents(const Buffer& buffer) {
  std::vector<int32_t> values(buffer.size() / sizeof(int32_t));
  buffer.read(std::as_writable_bytes(std::span(values)));
  return values;
}

bool runs_right(Device& device, const Executable& round_trip, uint64_t rows, int32_t first = 0) {
  std::vector<int32_t> input(rows * kWidth);
  std::iota(input.begin(), input.end(), first);
  const size_t bytes = input.size() * sizeof(int32_t);
  const std::array slots = {borrow_host_memory(input.data(), bytes, nullptr), BufferPointer(),
                            device.allocate(bytes), device.allocate(bytes)};
  round_trip.run(slots, {&rows, 1});

  std::vector<int32_t> reversed = input;
  for (auto row = reversed.begin(); row != reversed.end(); row += kWidth) {
    std::reverse(row, row + kWidth);
  }
  return contents(*slots[2]) == reversed && contents(*slots[3]) == input;
}

std::unique_ptr<Device> device_with_threads(int threads) {
  cpu::DeviceOptions options;
  options.target.threads = threads;
  return cpu::make_device(options);
}

TEST(Device, IsFoundByName) {
  EXPECT_EQ(&find_device("cpu"), &cpu_device());
  EXPECT_THAT([] { find_device("tpu"); }, throws<DeviceError>("'tpu'; the devices are: cpu"));
}

TEST(Device, BuffersRefuseCopiesThatDoNotFit) {
  const BufferPointer buffer = cpu_device().allocate(8);
  const std::array<int32_t, 3> values = {5, 6, 7};
  buffer->write(std::as_bytes(std::span(values).first(2)));
  EXPECT_THROW(buffer->write(std::as_bytes(std::span(values))), std::out_of_range);
  EXPECT_THAT(contents(*buffer), testing::ElementsAre(5, 6));
  EXPECT_FALSE(cpu_device().allocate(0)->is_borrowed());
}

TEST(Device, BorrowedMemoryIsKeptAliveAndNeverWritten) {
  const auto owner = std::make_shared<int32_t>(9);
  BufferPointer buffer = borrow_host_memory(owner.get(), sizeof(int32_t), owner);
  EXPECT_TRUE(buffer->is_borrowed());
  EXPECT_THROW(buffer->write(std::array<std::byte, 4>{}), std::logic_error);
  EXPECT_THAT(contents(*buffer), testing::ElementsAre(9));
  EXPECT_EQ(owner.use_count(), 2);
  buffer.reset();
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Device, RunsKernelsInOrderWithEitherCompilerOrNoneOnEveryTarget) {
  using enum InstructionSet;
  for (const InstructionSet instructions : {Sse2, Avx2, Avx512, Neon}) {
    for (const std::optional<std::string>& compiler :
         std::vector<std::optional<std::string>>{"gcc", "clang", std::nullopt}) {
      Target target = Target::of(instructions);
      target.threads = 3;
      const auto device = cpu::make_device({.target = target, .compiler = compiler});
      if (!cpu::can_run(instructions)) {
        EXPECT_THAT([&] { compile_round_trip(*device); }, throws<CompileError>("cannot run"));
        continue;
      }
      const auto round_trip = compile_round_trip(*device);
      for (const uint64_t rows : {0, 1, 2, 101}) {
        EXPECT_TRUE(runs_right(*device, *round_trip, rows))
            << compiler.value_or("no compiler") << ", " << rows << " rows";
      }
    }
  }
}

TEST(Device, ThreadsRunOneExecutableAtOnce) {
  const auto device = device_with_threads(2);
  const auto round_trip = compile_round_trip(*device);
  std::vector<std::jthread> callers(4);
  int32_t first = 0;
  for (std::jthread& caller : callers) {
    caller = std::jthread([&, first = first += 100'000] {
      for (int rows = 0; rows < 40; ++rows)
        EXPECT_TRUE(runs_right(*device, *round_trip, rows, first));
    });
  }
}

TEST(Device, RunsAndCompilesAfterAFork) {
  const auto device = device_with_threads(2);
  const auto inherited = compile_round_trip(*device);
  ASSERT_TRUE(runs_right(*device, *inherited, 17));
  const Child child([&] {
    return runs_right(*device, *inherited, 17) &&
           runs_right(*device, *compile_round_trip(*device), 19);
  });
  EXPECT_TRUE(child.succeeded());
}

TEST(Device, CountsCompilationsLaunchesAndBytes) {
  const cpu::TemporaryFolder cache;
  const auto device =
      cpu::make_device({.compiler = "cc", .cache_folder = cache.path(), .cross_check = false});
  const int64_t live_bytes = device->statistics().live_bytes;
  device->reset_peak_bytes();
  for (int round = 0; round < 3; ++round) {
    EXPECT_TRUE(runs_right(*device, *compile_round_trip(*device), 1));
  }
  const Statistics statistics = device->statistics();
  EXPECT_EQ(statistics.compilations, 3);
  EXPECT_EQ(statistics.compiler_runs, 1);
  EXPECT_EQ(statistics.kernel_launches, 6);
  EXPECT_EQ(statistics.live_bytes, live_bytes);
  // Two buffers, and two pages of scratch for each thread.
  EXPECT_EQ(statistics.peak_bytes - live_bytes,
            (2 * kWidth * 4) + (8192 * device->target().threads));
}

#ifdef __SANITIZE_ADDRESS__
TEST(DeviceDeathTest, TheSanitizerSeesAKernelWritePastABuffer) {
  const auto device = cpu::make_device({.compiler = "gcc", .cross_check = false});
  const size_t bytes = kWidth * sizeof(int32_t);
  const std::array slots = {device->allocate(bytes), BufferPointer(), device->allocate(bytes),
                            device->allocate(bytes - sizeof(int32_t))};
  const uint64_t rows = 1;
  EXPECT_DEATH(compile_round_trip(*device)->run(slots, {&rows, 1}), "WRITE of size 4");
}
#endif

}  // namespace
}  // namespace quorem::backends
