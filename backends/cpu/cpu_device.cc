#include "backends/cpu/cpu_device.h"

#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cpu/allocator.h"
#include "backends/cpu/cross_check.h"
#include "backends/cpu/executable.h"
#include "backends/cpu/jit/jit.h"
#include "backends/cpu/thread_pool.h"
#include "backends/cpu/toolchain/toolchain.h"
#include "codegen/emit/c/c_emitter.h"
#include "codegen/emit/x86/x86_emitter.h"
#include "quorem/errors.h"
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

/// For each kernel, the function that `loader` makes for the first kernel with the same body.
std::vector<FunctionPointer> load_functions(auto& loader, std::span<const codegen::Kernel> kernels,
                                            const codegen::Target& target) {
  std::unordered_map<const codegen::Block*, size_t> numbers;
  std::vector<codegen::Kernel> distinct;
  for (const codegen::Kernel& kernel : kernels) {
    if (numbers.try_emplace(kernel.body.get(), distinct.size()).second) distinct.push_back(kernel);
  }
  const std::vector<FunctionPointer> loaded = loader.load(distinct, target);
  std::vector<FunctionPointer> functions;
  functions.reserve(kernels.size());
  for (const codegen::Kernel& kernel : kernels) {
    functions.push_back(loaded[numbers.at(kernel.body.get())]);
  }
  return functions;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : options_(options),
        jit_(options.names_for_perf),
        toolchain_(options.compiler, DiskCache(options.cache_folder)),
        pool_(options.target.threads) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return absl::StrCat(std::string(to_string(options_.target.instructions)), ", ", options_.target.threads, " threads");
  }
  codegen::Target target() const override { return options_.target; }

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
    std::unique_ptr<Executable> executable;
    if (!emits_machine_code(target)) {
      executable = make_executable(kernels, load_functions(toolchain_, kernels, target), pool_, launches_);
    } else if (options_.cross_check) {
      executable = cross_checked(kernels, target);
    } else {
      executable = make_executable(kernels, load_functions(jit_, kernels, target), pool_, launches_);
    }
    ++compilations_;
    return executable;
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
  bool emits_machine_code(const codegen::Target& target) const {
    return codegen::can_emit_x86(target) && (!options_.compiler || options_.cross_check);
  }

  std::unique_ptr<Executable> cross_checked(std::span<const codegen::Kernel> kernels,
                                            const codegen::Target& target) {
    const std::vector<FunctionPointer> emitted = load_functions(jit_, kernels, target);
    const std::vector<FunctionPointer> compiled = load_functions(toolchain_, kernels, target);
    std::vector<Rivals> rivals;
    for (size_t k = 0; k < kernels.size(); ++k) {
      const auto one = kernels.subspan(k, 1);
      rivals.push_back({kernels[k], make_executable(one, {emitted[k]}, pool_, launches_),
                        make_executable(one, {compiled[k]}, pool_, repeated_launches_)});
    }
    return make_cross_check(std::move(rivals));
  }

  const DeviceOptions options_;
  Jit jit_;
  Toolchain toolchain_;
  ThreadPool pool_;
  std::atomic<int64_t> compilations_ = 0;
  std::atomic<int64_t> launches_ = 0;
  std::atomic<int64_t> repeated_launches_ = 0;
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
