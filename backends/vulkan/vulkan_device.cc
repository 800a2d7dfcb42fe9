#include "backends/vulkan/vulkan_device.h"

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "backends/settings.h"
#include "backends/vulkan/executable.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

namespace quorem::backends::vulkan {
namespace {

class RegionBuffer final : public DeviceBuffer {
 public:
  RegionBuffer(Device& device, Runtime& runtime, size_t size)
      : device_(device),
        context_(runtime.context),
        region_(runtime.allocator.allocate(size)),
        size_(size) {}

  Device& device() const override { return device_; }
  size_t size() const override { return size_; }
  void* host_data() const override { return nullptr; }
  bool is_borrowed() const override { return false; }
  VkDeviceAddress address() const override { return region_->address; }

  void write(std::span<const std::byte> bytes) override {
    check_size(bytes.size());
    context_.upload(region_->buffer, region_->offset, bytes);
  }

  void read(std::span<std::byte> bytes) const override {
    check_size(bytes.size());
    context_.download(region_->buffer, region_->offset, bytes);
  }

 private:
  void check_size(size_t count) const {
    if (count <= size_) return;
    throw std::out_of_range("cannot copy " + std::to_string(count) +
                            " bytes to or from a buffer of " + std::to_string(size_));
  }

  Device& device_;
  Context& context_;
  Allocator::RegionPointer region_;
  size_t size_;
};

/// The part of a Vulkan device that needs no hardware: emitting and disassembling SPIR-V.
class SpirvDevice : public Device {
 public:
  std::string source(const codegen::Kernel& kernel, const codegen::Target& target) const final {
    return codegen::spirv::disassemble(words(kernel, target));
  }

  std::vector<uint32_t> words(const codegen::Kernel& kernel,
                              const codegen::Target& target) const final {
    return codegen::spirv::emit(kernel, target).words;
  }
};

class AbsentDevice final : public SpirvDevice {
 public:
  std::string name() const override { return "vulkan"; }
  std::string description() const override { return "the limits that every Vulkan device meets"; }
  codegen::Target target() const override {
    return codegen::Target::of(codegen::InstructionSet::Spirv);
  }
  BufferPointer allocate(size_t /*bytes*/) override { refuse(); }
  std::unique_ptr<Executable> compile(std::span<const codegen::Kernel> /*kernels*/,
                                      const codegen::Target& /*target*/) override {
    refuse();
  }
  Statistics statistics() const override { return {}; }
  void reset_peak_bytes() override {}

 private:
  [[noreturn]] static void refuse() { throw DeviceError("there is no Vulkan device"); }
};

class VulkanDevice final : public SpirvDevice {
 public:
  VulkanDevice(Instance& instance, size_t number, std::string cache_folder)
      : instance_(instance),
        adapter_(instance.adapters()[number]),
        number_(number),
        cache_folder_(std::move(cache_folder)) {}

  std::string name() const override { return "vulkan:" + std::to_string(number_); }
  std::string description() const override {
    const bool is_software = adapter_.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    return std::string(adapter_.properties.deviceName) +
           (is_software ? ", software rendering" : "");
  }
  codegen::Target target() const override { return adapter_.target; }

  BufferPointer allocate(size_t bytes) override {
    return std::make_shared<RegionBuffer>(*this, runtime(), bytes);
  }

  std::unique_ptr<Executable> compile(std::span<const codegen::Kernel> kernels,
                                      const codegen::Target& target) override {
    return make_executable(kernels, target, runtime());
  }

  Statistics statistics() const override {
    const Runtime* const started = runtime_;
    if (started == nullptr) return {};
    Statistics statistics = started->allocator.statistics();
    statistics.compilations = started->compilations;
    statistics.compiler_runs = started->pipelines.misses();
    statistics.kernel_launches = started->launches;
    return statistics;
  }

  void reset_peak_bytes() override {
    if (Runtime* const started = runtime_) started->allocator.reset_peak_bytes();
  }

 private:
  /// Made at first use, so that listing the devices or planning for one creates no logical device.
  Runtime& runtime() {
    if (runtime_ == nullptr) {
      const process::ForkDelay delay;
      const std::scoped_lock lock(mutex_);
      if (runtime_ == nullptr) runtime_ = new Runtime(instance_, adapter_, name(), cache_folder_);
    }
    return *runtime_;
  }

  Instance& instance_;
  const Adapter& adapter_;
  size_t number_;
  std::string cache_folder_;
  std::mutex mutex_;
  std::atomic<Runtime*> runtime_ = nullptr;
};

}  // namespace

Devices devices_of(Instance& instance, const std::string& cache_folder) {
  Devices devices{.obstacles = instance.obstacles()};
  for (size_t number = 0; number < instance.adapters().size(); ++number) {
    devices.found.push_back(new VulkanDevice(instance, number, cache_folder));
  }
  return devices;
}

const Devices& system_devices() {
  return process::made_once([] {
    return new Devices(devices_of(*new Instance(settings::vulkan()), settings::cache_folder()));
  });
}

Device& absent_device() {
  return process::made_once([] { return new AbsentDevice; });
}

}  // namespace quorem::backends::vulkan
