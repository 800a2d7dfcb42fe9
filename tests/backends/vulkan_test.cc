// The Vulkan device, on the system's driver behind a loader that counts calls and injects failures.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <ranges>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <vector>

#include "backends/copy.h"
#include "backends/cpu/toolchain/files.h"
#include "backends/vulkan/executable.h"
#include "backends/vulkan/vulkan_device.h"
#include "codegen/ir/kernel/builder.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"
#include "tests/backends/support.h"

namespace quorem::backends::vulkan {
namespace {

using codegen::Kernel;
using codegen::Memory;
using symbolic::Index;

constexpr VkDeviceSize kHeapBytes = VkDeviceSize{1} << 30;

struct Driver {
  Functions real;
  /// Since it was cleared: `[` for each recording, `|` for a barrier, `k` for a dispatch and `]`
  /// for a submission.
  std::string recorded;
  int allocations = 0;
  size_t cached_bytes_offered = 0;
  bool is_full = false;
  bool is_lost = false;
  bool drops_barriers = false;
  /// The batches from this one on seem never to finish.
  uint64_t stalled_from = UINT64_MAX;
  /// Listed after the real ones, if it has any flags.
  VkQueueFlags extra_queue_family = 0;
  /// Whether the GPUs among `types` seem to have Vulkan 1.1.
  bool has_old_gpus = false;
  /// What the one real device is listed as, once for each entry.
  std::vector<VkPhysicalDeviceType> types = {VK_PHYSICAL_DEVICE_TYPE_CPU};
  size_t described = 0;
} driver;

/// Returns `wrapper` in place of the function that is being looked up, if that is `wanted`.
#define WRAP(wanted, ...)                                                     \
  if (name == std::string_view("vk" #wanted)) {                               \
    driver.real.wanted = reinterpret_cast<PFN_vk##wanted>(found);             \
    return reinterpret_cast<PFN_vkVoidFunction>(PFN_vk##wanted(__VA_ARGS__)); \
  }

PFN_vkVoidFunction look_up(VkInstance instance, const char* name) {
  static const auto kSystem = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen("libvulkan.so.1", RTLD_NOW), "vkGetInstanceProcAddr"));
  const PFN_vkVoidFunction found = kSystem(instance, name);
  WRAP(BeginCommandBuffer, [](auto... arguments) {
    driver.recorded += '[';
    return driver.real.BeginCommandBuffer(arguments...);
  })
  WRAP(CmdPipelineBarrier, [](auto... arguments) {
    driver.recorded += '|';
    if (!driver.drops_barriers) driver.real.CmdPipelineBarrier(arguments...);
  })
  WRAP(CmdDispatchBase, [](auto... arguments) {
    driver.recorded += 'k';
    driver.real.CmdDispatchBase(arguments...);
  })
  WRAP(QueueSubmit, [](auto... arguments) {
    driver.recorded += ']';
    return driver.real.QueueSubmit(arguments...);
  })
  WRAP(GetPhysicalDeviceQueueFamilyProperties, [](auto handle, auto count, auto families) {
    driver.real.GetPhysicalDeviceQueueFamilyProperties(handle, count, families);
    if (driver.extra_queue_family == 0) return;
    if (families != nullptr) families[*count] = {.queueFlags = driver.extra_queue_family};
    ++*count;
  })
  WRAP(AllocateMemory, [](auto... arguments) {
    ++driver.allocations;
    return driver.is_full ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                          : driver.real.AllocateMemory(arguments...);
  })
  WRAP(WaitSemaphores, [](auto device, auto wanted, auto nanoseconds) {
    if (wanted->pValues[0] >= driver.stalled_from) return VK_TIMEOUT;
    const VkResult result = driver.real.WaitSemaphores(device, wanted, nanoseconds);
    return driver.is_lost ? VK_ERROR_DEVICE_LOST : result;
  })
  WRAP(GetPhysicalDeviceMemoryProperties, [](auto handle, auto memory) {
    driver.real.GetPhysicalDeviceMemoryProperties(handle, memory);
    memory->memoryHeaps[0].size = kHeapBytes;
  })
  WRAP(CreatePipelineCache, [](auto device, auto wanted, auto allocator, auto cache) {
    driver.cached_bytes_offered += wanted->initialDataSize;
    return driver.real.CreatePipelineCache(device, wanted, allocator, cache);
  })
  WRAP(EnumeratePhysicalDevices, [](auto owner, auto count, auto handles) {
    *count = driver.types.size();
    if (handles == nullptr) return VK_SUCCESS;
    uint32_t one = 1;
    const VkResult result = driver.real.EnumeratePhysicalDevices(owner, &one, handles);
    std::fill_n(handles, *count, handles[0]);
    *count *= one;
    return result;
  })
  WRAP(GetPhysicalDeviceProperties, [](auto handle, auto properties) {
    driver.real.GetPhysicalDeviceProperties(handle, properties);
    properties->deviceType = driver.types.at(driver.described++ % driver.types.size());
    if (driver.has_old_gpus && properties->deviceType != VK_PHYSICAL_DEVICE_TYPE_CPU) {
      properties->apiVersion = VK_API_VERSION_1_1;
    }
  })
  return found;
}

/// Instances and devices are never destroyed.
auto& instances = *new std::vector<Instance*>;
auto& devices = *new std::vector<Device*>;

Instance& open_instance() {
  instances.push_back(new Instance({.validate = true}, look_up));
  return *instances.back();
}

Device& open_device(const std::string& cache_folder = "") {
  const Devices listed = devices_of(open_instance(), cache_folder);
  if (listed.found.empty()) throw DeviceError("there is no Vulkan device: " + listed.obstacles);
  devices.push_back(listed.found[0]);
  return *devices.back();
}

/// `to[i] = from[i] + parameter 1`, for `i` below parameter 0.
Kernel add(const Device& device, int from, int to) {
  const Index count = Index::variable("count", 0, 100000);
  const Index i = Index::variable("i", 0, count - 1);
  codegen::Builder builder(device.target());
  const int input = builder.declare({Memory::Space::Argument, DType::Int32, count, from});
  const int output = builder.declare({Memory::Space::Argument, DType::Int32, count, to});
  builder.store({output, i},
                builder.apply(codegen::Opcode::Add,
                              {builder.load({input, i}), builder.parameter(DType::Int32, 1)}));
  return builder.finish("add", {count}, i);
}

std::unique_ptr<Executable> compile_chain(Device& device) {
  return device.compile(std::array{add(device, 0, 1), add(device, 1, 2)}, device.target());
}

bool chain_runs_right(Device& device, const Executable& chain, uint64_t count, int32_t step) {
  std::vector<int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  const std::array slots = {device.allocate(4 * count), device.allocate(4 * count),
                            device.allocate(4 * count)};
  slots[0]->write(std::as_bytes(std::span(values)));
  chain.run(slots, std::array{count, static_cast<uint64_t>(step)});
  std::vector<int32_t> found(count);
  slots[2]->read(std::as_writable_bytes(std::span(found)));
  std::iota(values.begin(), values.end(), 2 * step);
  return found == values;
}

class Vulkan : public testing::Test {
  void SetUp() override {
    // The devices of earlier tests still call the real functions when the process ends.
    driver = {.real = driver.real};
  }

  void TearDown() override {
    process::set_interrupter(nullptr);
    driver.stalled_from = UINT64_MAX;
  }
};

TEST_F(Vulkan, DiscreteGpusComeFirst) {
  driver.types = {VK_PHYSICAL_DEVICE_TYPE_CPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
                  VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU};
  std::vector<VkPhysicalDeviceType> order;
  for (const Adapter& adapter : open_instance().adapters())
    order.push_back(adapter.properties.deviceType);
  std::ranges::reverse(order);
  EXPECT_EQ(order, driver.types);
}

TEST_F(Vulkan, SoftwareNeverStandsInForARejectedGpu) {
  driver.types = {VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_CPU};
  driver.has_old_gpus = true;
  const Devices listed = devices_of(open_instance(), "");
  devices.push_back(listed.found.at(0));
  EXPECT_THAT([&] { listed.find("vulkan"); }, throws<DeviceError>("lacks Vulkan 1.2"));
  EXPECT_EQ(listed.find("vulkan:0"), listed.found[0]);
}

TEST_F(Vulkan, AQueueWithoutGraphicsIsPreferred) {
  driver.extra_queue_family = VK_QUEUE_TRANSFER_BIT;
  EXPECT_EQ(open_instance().adapters().at(0).queue_family, 0U);
  driver.extra_queue_family = VK_QUEUE_COMPUTE_BIT;
  EXPECT_GT(open_instance().adapters().at(0).queue_family, 0U);
}

TEST_F(Vulkan, OneExecutableTakesAnyBuffersAndParameters) {
  Device& device = open_device();
  const auto chain = compile_chain(device);
  for (const int32_t step : {1, 20, 300}) EXPECT_TRUE(chain_runs_right(device, *chain, 101, step));
  for (const uint64_t count : {0, 1, 70001})
    EXPECT_TRUE(chain_runs_right(device, *chain, count, 5));
}

int32_t first_of(const BufferPointer& buffer) {
  int32_t value = 0;
  buffer->read(std::as_writable_bytes(std::span(&value, 1)));
  return value;
}

/// A buffer of `count` int32s, the first of which is `value`.
BufferPointer holding(Device& device, int32_t value, size_t count = 1) {
  BufferPointer buffer = device.allocate(4 * count);
  buffer->write(std::as_bytes(std::span(&value, 1)));
  return buffer;
}

/// Ends a wait that the stalled driver never would, as Ctrl-C does.
struct Interrupted {};
void interrupt() { throw Interrupted(); }

TEST_F(Vulkan, RunsWaitForNothingAndOutliveTheirBuffersAndExecutable) {
  Device& device = open_device();
  driver.stalled_from = 1;
  BufferPointer value = holding(device, 7);
  for (uint64_t step = 0; step < 300; ++step) {
    const std::array slots = {value, device.allocate(step == 100 ? 600'000'000 : 4),
                              device.allocate(4)};
    compile_chain(device)->run(slots, std::array<uint64_t, 2>{1, step});
    value = slots[2];
  }
  EXPECT_EQ(std::ranges::count(driver.recorded, ']'), 4) << "128 commands to a batch";
  driver.stalled_from = UINT64_MAX;
  EXPECT_EQ(first_of(value), 7 + (299 * 300));
}

TEST_F(Vulkan, AnAwaitedResultDoesNotWaitForLaterKernels) {
  Device& device = open_device();
  const std::array slots = {holding(device, 1), device.allocate(4), device.allocate(4)};
  slots[1]->is_awaited = true;
  driver.stalled_from = 2;
  compile_chain(device)->run(slots, std::array<uint64_t, 2>{1, 10});
  device.flush();
  EXPECT_EQ(first_of(slots[1]), 11);
  process::set_interrupter(interrupt);
  EXPECT_THROW(first_of(slots[2]), Interrupted);
}

TEST_F(Vulkan, AnInterruptedReadWritesNothingLater) {
  Device& device = open_device();
  const BufferPointer buffer = holding(device, 5, 1000);
  int32_t found = 0;
  driver.stalled_from = 1;
  process::set_interrupter(interrupt);
  EXPECT_THROW(buffer->read(std::as_writable_bytes(std::span(&found, 1))), Interrupted);
  process::set_interrupter(nullptr);
  driver.stalled_from = UINT64_MAX;
  EXPECT_EQ(first_of(buffer), 5);
  EXPECT_EQ(found, 0);
}

TEST_F(Vulkan, CopiesLargerThanTheStagingMemoryArriveWhole) {
  Device& device = open_device();
  std::vector<int32_t> values(10'000'019);
  std::iota(values.begin(), values.end(), 3);
  const BufferPointer buffer = device.allocate(4 * values.size());
  buffer->write(std::as_bytes(std::span(values)));
  std::vector<int32_t> found(values.size());
  copy_of(*buffer)->read(std::as_writable_bytes(std::span(found)));
  EXPECT_TRUE(found == values);
}

/// Adds each task's number to its element. A loop that it skips makes it seem a long kernel.
Kernel seemingly_long(const Device& device, const Index& count, const Index& trips) {
  const Index i = Index::variable("i", 0, count - 1);
  codegen::Builder builder(device.target());
  const codegen::Location own{builder.declare({Memory::Space::Argument, DType::Int32, count, 0}),
                              i};
  const auto grow = [&](const codegen::Values& x) {
    return codegen::Values{
        builder.apply(codegen::Opcode::Add, {x[0], builder.index(i, DType::Int32)})};
  };
  const codegen::Values old = {builder.load(own)};
  const auto spin = [&] { return builder.loop(Index::variable("turn", 0, trips - 1), old, grow); };
  builder.store(
      own, builder.branch(builder.parameter(DType::Bool, 2), spin, [&] { return grow(old); })[0]);
  return builder.finish("long", {count, trips}, i);
}

TEST_F(Vulkan, LongGridsAreCutIntoShortSubmissions) {
  Device& device = open_device();
  const Kernel kernel = seemingly_long(device, Index::variable("count", 0, 1 << 20),
                                       Index::variable("trips", 0, 1 << 30));
  const auto executable = device.compile({&kernel, 1}, device.target());
  constexpr uint64_t kCount = 200'003;
  // Software takes 2^31 instructions at a time, and a row of the grid has 65,535 workgroups.
  for (const auto& [trips, fewest, most] :
       {std::tuple{1, 1, 1}, {1 << 13, 2, 3}, {1 << 17, 25, 32}}) {
    std::vector<int32_t> values(kCount);
    const std::array slots = {device.allocate(4 * kCount)};
    slots[0]->write(std::as_bytes(std::span(values)));
    device.synchronize();
    driver.recorded.clear();
    executable->run(slots, std::array<uint64_t, 3>{kCount, static_cast<uint64_t>(trips), 0});
    slots[0]->read(std::as_writable_bytes(std::span(values)));
    EXPECT_THAT(std::ranges::count(driver.recorded, ']'),
                testing::AllOf(testing::Ge(fewest), testing::Le(most)));
    EXPECT_TRUE(std::ranges::equal(values, std::views::iota(0, static_cast<int>(kCount))));
  }
}

TEST_F(Vulkan, TimesEachKernelOnRequest) {
  Device& device = open_device();
  const auto chain = compile_chain(device);
  const std::array slots = {device.allocate(4000), device.allocate(4000), device.allocate(4000)};
  EXPECT_THAT(chain->run_timed(slots, std::array<uint64_t, 2>{1000, 1}),
              testing::ElementsAre(testing::Gt(0), testing::Gt(0)));
  EXPECT_TRUE(chain_runs_right(device, *chain, 1000, 1));
}

TEST_F(Vulkan, BarriersFollowDependencies) {
  Device& device = open_device();
  const auto recording_of = [&](const std::vector<std::pair<int, int>>& moves) {
    std::vector<Kernel> kernels;
    kernels.reserve(moves.size());
    for (const auto& [from, to] : moves) kernels.push_back(add(device, from, to));
    std::array<BufferPointer, 5> slots;
    std::ranges::generate(slots, [&] { return device.allocate(4); });
    driver.recorded.clear();
    device.compile(kernels, device.target())->run(slots, std::array<uint64_t, 2>{1, 0});
    return driver.recorded;
  };
  EXPECT_EQ(recording_of({{0, 1}, {0, 2}, {3, 4}}), "[kkk");
  // A run follows the one before it, which is in the same batch.
  EXPECT_EQ(recording_of({{0, 1}, {3, 4}, {1, 2}}), "|kk|k") << "a read after a write";
  EXPECT_EQ(recording_of({{0, 1}, {2, 0}}), "|k|k") << "a write after a read";
  EXPECT_EQ(recording_of({{0, 1}, {2, 1}}), "|k|k") << "a write after a write";
  EXPECT_EQ(recording_of({{0, 1}, {1, 2}, {1, 3}, {2, 4}}), "|k|kk|k");
  driver.recorded.clear();
  device.flush();
  EXPECT_EQ(driver.recorded, "[|||]") << "around the copy of the tables, and before the host reads";
}

TEST_F(Vulkan, TheLayersReportAMissingBarrier) {
  Device& device = open_device();
  const auto write_and_read = [&] { first_of(holding(device, 1, 1000)); };
  write_and_read();
  driver.drops_barriers = true;
  EXPECT_THAT(write_and_read, throws<DeviceError>("_AFTER_WRITE"));
}

TEST_F(Vulkan, TheLayersReportAnInvalidModule) {
  Instance& instance = open_instance();
  static Runtime* const kRuntime = new Runtime(instance, instance.adapters().at(0), "vulkan:0", "");
  codegen::spirv::Shader shader =
      codegen::spirv::emit(add(absent_device(), 0, 1), absent_device().target());
  // The second capability, which addresses need, becomes a repeat of the first.
  shader.words[8] = shader.words[6];
  EXPECT_THAT([&] { kRuntime->pipelines.find(shader); },
              throws<DeviceError>("PhysicalStorageBufferAddresses"));
}

/// One product of cooperative matrices, from scratch to scratch.
Kernel matrix_product(const codegen::Target& target, DType dtype) {
  using codegen::MatrixUse;
  codegen::Builder builder(target);
  const auto matrix = [&](DType elements) {
    return codegen::Location{.memory = builder.declare({Memory::Space::Scratch, elements, 256}),
                             .matrix = codegen::MatrixLayout{16, 16, 16}};
  };
  const codegen::Location factor = matrix(dtype);
  builder.store(
      matrix(DType::Float32),
      builder.apply(codegen::Opcode::MultiplyAdd,
                    {builder.load_matrix(factor, MatrixUse::Left),
                     builder.load_matrix(factor, MatrixUse::Right), builder.zero_matrix()}));
  return builder.finish("product", {}, Index::variable("task", 0, 0),
                        Index::variable("invocation", 0, 31));
}

TEST_F(Vulkan, MatricesOfBFloat16AreDisassembledAndOnlyAGpuTakesAny) {
  codegen::Target target = absent_device().target();
  target.gpu.subgroup = 32;
  target.gpu.bfloat16_matrices = {16, 16, 16};
  const Kernel kernel = matrix_product(target, DType::BFloat16);
  const std::string text = absent_device().source(kernel, target);
  for (const char* line :
       {"OpCapability BFloat16CooperativeMatrixKHR", "OpTypeFloat 16 BFloat16KHR",
        "= OpCooperativeMatrixMulAddKHR %", "OpCooperativeMatrixStoreKHR %"}) {
    EXPECT_THAT(text, testing::HasSubstr(line));
  }
  EXPECT_THAT([&] { matrix_product(target, DType::Float32); },
              throws<std::logic_error>("multiply_add cannot make float32 matrix"));
  const codegen::Target host = cpu_device().target();
  EXPECT_THAT([&] { matrix_product(host, DType::BFloat16); },
              throws<std::logic_error>("only a GPU"));
  EXPECT_THAT([&] { cpu_device().source(kernel, host); },
              throws<std::logic_error>("a CPU has no cooperative matrices"));
}

TEST_F(Vulkan, PipelinesAreSharedAndKeptOnDisk) {
  const cpu::TemporaryFolder folder;
  Device& first = open_device(folder.path());
  EXPECT_TRUE(chain_runs_right(first, *compile_chain(first), 7, 1));
  EXPECT_EQ(first.statistics().compiler_runs, 1);
  EXPECT_EQ(driver.cached_bytes_offered, 0U);
  Device& second = open_device(folder.path());
  EXPECT_TRUE(chain_runs_right(second, *compile_chain(second), 7, 1));
  EXPECT_EQ(second.statistics().compiler_runs, 0);
  EXPECT_GT(driver.cached_bytes_offered, 0U);
}

TEST_F(Vulkan, BuffersShareBlocksAndNeverOverlap) {
  Device& device = open_device();
  std::mt19937 random(1);
  std::vector<BufferPointer> live(5000);
  for (int step = 0; step < 20000; ++step)
    live[random() % live.size()] = device.allocate(random() % 9000);
  std::erase(live, nullptr);
  const auto start = [](const BufferPointer& buffer) {
    return dynamic_cast<DeviceBuffer&>(*buffer).address();
  };
  std::ranges::sort(live, {}, start);
  for (size_t k = 1; k < live.size(); ++k) {
    ASSERT_LE(start(live[k - 1]) + std::max<size_t>(live[k - 1]->size(), 1), start(live[k]));
  }
  live.clear();
  EXPECT_EQ(device.statistics().live_bytes, 0);
  device.allocate(size_t{32} << 20);
  EXPECT_EQ(driver.allocations, 4)
      << "the queue's two, one for the smallest buffers, and one block whose gaps have joined";
}

TEST_F(Vulkan, BuffersOfAnySizeFillTheHeap) {
  Device& device = open_device();
  for (const double mebibytes : {1.7, 17.0, 33.0, 65.0}) {
    std::vector<BufferPointer> live;
    const auto fill = [&] {
      // Each is a little larger, and so fits in no room that the others left.
      while (true) live.push_back(device.allocate(mebibytes * ((1 << 20) + (16 * live.size()))));
    };
    EXPECT_THAT(fill, throws<MemoryError>("out of memory"));
    EXPECT_GT(device.statistics().live_bytes, 0.9 * kHeapBytes) << mebibytes;
  }
}

TEST_F(Vulkan, RunningOutOfMemoryIsAnErrorThatPasses) {
  Device& device = open_device();
  const auto chain = compile_chain(device);
  EXPECT_THAT([&] { device.allocate(size_t{1} << 50); },
              throws<MemoryError>("maxMemoryAllocationSize"));
  driver.is_full = true;
  EXPECT_THAT([&] { device.allocate(100'000'000); },
              throws<MemoryError>("100000000 bytes on vulkan:0: it is out of memory"));
  driver.is_full = false;
  EXPECT_TRUE(chain_runs_right(device, *chain, 33, 1));
}

TEST_F(Vulkan, ALostDeviceStaysLost) {
  Device& device = open_device();
  const auto chain = compile_chain(device);
  for (const bool is_lost : {true, false}) {
    driver.is_lost = is_lost;
    EXPECT_THAT([&] { chain_runs_right(device, *chain, 3, 1); },
                throws<DeviceError>("vulkan:0 was lost"));
  }
}

TEST_F(Vulkan, ThreadsShareAnExecutable) {
  Device& device = open_device();
  const auto chain = compile_chain(device);
  std::array<std::jthread, 4> threads;
  for (int number = 0; number < 4; ++number) {
    threads.at(number) = std::jthread([&, number] {
      for (int step = 0; step < 25; ++step)
        EXPECT_TRUE(chain_runs_right(device, *chain, 50 + number, step));
    });
  }
}

TEST_F(Vulkan, AForkedChildIsRefused) {
  Device& device = open_device();
  auto chain = compile_chain(device);
  const Child child([&] {
    const bool is_refused = testing::Value([&] { chain_runs_right(device, *chain, 3, 1); },
                                           throws<DeviceError>("fork"));
    chain.reset();
    return is_refused;
  });
  EXPECT_TRUE(child.succeeded());
  EXPECT_TRUE(chain_runs_right(device, *chain, 3, 1));
}

}  // namespace
}  // namespace quorem::backends::vulkan
