#include "backends/vulkan/vulkan_device.h"

#include <cxxabi.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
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
        queue_(runtime.queue),
        region_(runtime.allocator.allocate(size)),
        size_(size) {}

  Device& device() const override { return device_; }
  size_t size() const override { return size_; }
  void* host_data() const override { return nullptr; }
  bool is_borrowed() const override { return false; }
  VkDeviceAddress address() const override { return region_->address; }

  void write(std::span<const std::byte> bytes) override {
    check_size(bytes.size());
    if (!bytes.empty()) written = queue_.upload(bytes, *region_);
  }

  void read(std::span<std::byte> bytes) const override {
    check_size(bytes.size());
    if (region_->mapped == nullptr) return queue_.download(*region_, bytes);
    queue_.wait(written);
    std::copy_n(region_->mapped, bytes.size(), bytes.begin());
  }

  void copy_from(const Buffer& source) override {
    check_size(source.size());
    if (source.size() == 0) return;
    written =
        queue_.copy(*dynamic_cast<const RegionBuffer&>(source).region_, *region_, source.size());
  }

 private:
  void check_size(size_t count) const {
    if (count <= size_) return;
    throw std::out_of_range("cannot copy " + std::to_string(count) +
                            " bytes to or from a buffer of " + std::to_string(size_));
  }

  Device& device_;
  Queue& queue_;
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

/// A driver's threads must not be at work while the process destroys their libraries' statics.
void finish_at_exit(Device& device) {
  const auto finish = [](void* opened) {
    const process::Uninterrupted uninterrupted;
    try {
      static_cast<Device*>(opened)->synchronize();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): lost, or the parent's.
    }
  };
  abi::__cxa_atexit(finish, &device, nullptr);
}

class VulkanDevice final : public SpirvDevice {
 public:
  VulkanDevice(Instance& instance, size_t number, std::string cache_folder)
      : instance_(instance),
        adapter_(instance.adapters()[number]),
        number_(number),
        cache_folder_(std::move(cache_folder)) {}

  std::string name() const override { return "vulkan:" + std::to_string(number_); }
  std::string description() const override {
    const bool has_matrices = adapter_.features.contains(codegen::spirv::Feature::Matrices);
    return absl::StrCat(adapter_.properties.deviceName,
                        adapter_.is_software() ? ", software rendering" : "",
                        has_matrices ? ", with cooperative matrices" : "");
  }
  codegen::Target target() const override { return adapter_.target; }

  BufferPointer allocate(size_t bytes) override {
    return std::make_shared<RegionBuffer>(*this, runtime(), bytes);
  }

  std::unique_ptr<Executable> compile(std::span<const codegen::Kernel> kernels,
                                      const codegen::Target& target) override {
    return make_executable(kernels, target, runtime());
  }

  void flush() override {
    if (Runtime* const started = runtime_) started->queue.flush();
  }

  void synchronize() override {
    if (Runtime* const started = runtime_) started->queue.synchronize();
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
      if (runtime_ == nullptr) {
        runtime_ = new Runtime(instance_, adapter_, name(), cache_folder_);
        finish_at_exit(*this);
      }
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
  Devices devices{.obstacles = instance.obstacles(),
                  .has_rejected_gpu = instance.has_rejected_gpu()};
  for (size_t number = 0; number < instance.adapters().size(); ++number) {
    devices.found.push_back(new VulkanDevice(instance, number, cache_folder));
  }
  devices.lacks_its_gpu =
      devices.has_rejected_gpu && std::ranges::all_of(instance.adapters(), &Adapter::is_software);
  return devices;
}

Device* Devices::find(std::string_view name) const {
  if (name == "vulkan" && !found.empty() && lacks_its_gpu) {
    throw DeviceError(absl::StrCat("'vulkan' would be software rendering, since ", obstacles,
                                   "; update the GPU's driver, or ask for vulkan:0 by that name"));
  }
  const auto device = std::ranges::find(found, name == "vulkan" ? "vulkan:0" : name, &Device::name);
  return device == found.end() ? nullptr : *device;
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
