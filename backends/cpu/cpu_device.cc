#include "backends/cpu/cpu_device.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <optional>
#include <stdexcept>
#include <unordered_set>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "backends/cpu/allocator.h"
#include "backends/cpu/executable.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/toolchain/toolchain.h"
#include "codegen/emit/c/c_emitter.h"
#include "quorem/errors.h"
#include "symbolic/process/interruption.h"
#include "symbolic/process/locks.h"

namespace quorem::backends {
namespace cpu {
namespace {

class HostBuffer final : public Buffer {
 public:
  HostBuffer(Device& device, size_t size)
      : device_(device), block_(Allocator::shared().allocate(size)), bytes_(block_.get(), size) {}
  HostBuffer(Device& device, std::span<std::byte> bytes, std::shared_ptr<const void> owner)
      : device_(device), owner_(std::move(owner)), bytes_(bytes) {}

  Device& device() const override { return device_; }
  size_t size() const override { return bytes_.size(); }
  void* host_data() const override { return bytes_.data(); }
  bool is_borrowed() const override { return block_ == nullptr; }

  void write(std::span<const std::byte> bytes) override {
    if (is_borrowed()) throw std::logic_error("a borrowed buffer cannot be written");
    std::ranges::copy(bytes, first(bytes.size()).begin());
  }

  void read(std::span<std::byte> bytes) const override {
    std::ranges::copy(first(bytes.size()), bytes.begin());
    if (mapping != nullptr) mapping->check();
  }

 private:
  std::span<std::byte> first(size_t count) const {
    if (count > size()) {
      throw std::out_of_range(
          absl::StrCat("cannot copy ", count, " bytes to or from a buffer of ", size()));
    }
    return bytes_.first(count);
  }

  Device& device_;
  Allocator::Block block_;
  std::shared_ptr<const void> owner_;
  std::span<std::byte> bytes_;
};

std::vector<std::string> sources_of(std::span<const codegen::Kernel> kernels,
                                    const codegen::Target& target) {
  std::unordered_set<const codegen::Block*> bodies;
  std::vector<std::vector<codegen::Kernel>> files(1);
  for (const codegen::Kernel& kernel : kernels) {
    if (!bodies.insert(kernel.body.get()).second) continue;
    if (files.back().size() == kFunctionsInLibrary) files.emplace_back();
    files.back().push_back(kernel);
  }
  std::vector<std::string> sources;
  sources.reserve(files.size());
  for (const auto& file : files) {
    process::check_interruption();
    sources.push_back(codegen::emit_c(file, target));
  }
  return sources;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : target_(options.target),
        toolchain_(options.compiler, DiskCache(options.cache_folder)),
        pool_(options.target.threads) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return absl::StrCat(std::string(to_string(target_.instructions)), ", ", target_.threads,
                        " threads");
  }
  codegen::Target target() const override { return target_; }

  BufferPointer allocate(size_t bytes) override {
    return std::make_shared<HostBuffer>(*this, bytes);
  }

  std::string source(const codegen::Kernel& kernel, const codegen::Target& target) const override {
    return codegen::emit_c({&kernel, 1}, target);
  }

  std::unique_ptr<Executable> compile(std::span<const codegen::Kernel> kernels,
                                      const codegen::Target& target) override {
    if (!can_run(target.instructions)) {
      throw CompileError(absl::StrCat("this processor cannot run kernels for ",
                                      std::string(to_string(target.instructions))));
    }
    std::vector<Library> libraries =
        load_all(sources_of(kernels, target), codegen::c_flags(target));
    ++compilations_;
    return make_executable(kernels, std::move(libraries), pool_, launches_);
  }

  Statistics statistics() const override {
    Statistics statistics = Allocator::shared().statistics();
    statistics.compilations = compilations_;
    statistics.compiler_runs = toolchain_.compiler_runs();
    statistics.kernel_launches = launches_;
    return statistics;
  }

  void reset_peak_bytes() override { Allocator::shared().reset_peak_bytes(); }

 private:
  /// Runs as many compilers at once as the device has threads.
  std::vector<Library> load_all(const std::vector<std::string>& sources,
                                const std::vector<std::string>& flags) {
    std::vector<std::optional<Library>> loaded(sources.size());
    std::atomic<size_t> next = 0;
    std::atomic<bool> is_abandoned = false;
    const auto check = [&] {
      if (is_abandoned) throw CompileError("the compilation was abandoned");
      process::check_interruption();
    };
    const auto load_rest = [&] {
      for (size_t number = next++; number < sources.size(); number = next++) {
        check();
        loaded[number] = toolchain_.load(sources[number], flags, check);
      }
    };
    std::vector<std::future<void>> others(std::min<size_t>(target_.threads, sources.size()) - 1);
    // If this thread throws, the others kill their compilers before the futures wait for them.
    const absl::Cleanup abandon = [&] { is_abandoned = true; };
    // The deferred policy applies only if the system refuses a thread.
    for (auto& other : others)
      other = std::async(std::launch::async | std::launch::deferred, load_rest);
    load_rest();
    for (auto& other : others) {
      while (other.wait_for(std::chrono::milliseconds(10)) == std::future_status::timeout) check();
      other.get();
    }
    std::vector<Library> libraries;
    libraries.reserve(loaded.size());
    for (std::optional<Library>& library : loaded) {
      if (library) libraries.push_back(*std::move(library));
    }
    return libraries;
  }

  const codegen::Target target_;
  Toolchain toolchain_;
  ThreadPool pool_;
  std::atomic<int64_t> compilations_ = 0;
  std::atomic<int64_t> launches_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_device(const DeviceOptions& options) {
  return std::make_unique<CpuDevice>(options);
}

}  // namespace cpu

Device& cpu_device() {
  return process::made_once([] { return cpu::make_device({}).release(); });
}

BufferPointer borrow_host_memory(const void* data, size_t bytes,
                                 std::shared_ptr<const void> owner) {
  const std::span memory(static_cast<std::byte*>(const_cast<void*>(data)), bytes);
  return std::make_shared<cpu::HostBuffer>(cpu_device(), memory, std::move(owner));
}

}  // namespace quorem::backends
