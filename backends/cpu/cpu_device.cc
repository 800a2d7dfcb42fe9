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

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(const DeviceOptions& options)
      : options_(options),
        jit_(options.names_for_perf),
        toolchain_(options.compiler, DiskCache(options.cache_folder)),
        pool_(options.target.threads) {}

  std::string name() const override { return "cpu"; }
  std::string description() const override {
    return absl::StrCat(std::string(to_string(options_.target.instructions)), ", ",
                        options_.target.threads, " threads");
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
    std::unique_ptr<Executable> executable =
        options_.cross_check && codegen::can_emit_x86(target)
            ? cross_checked(kernels, target)
            : make_executable(kernels,
                              load(kernels, target, needs_compiler(target, options_.compiler)),
                              pool_, launches_);
    ++compilations_;
    return executable;
  }

  Statistics statistics() const override {
    Statistics statistics = Allocator::shared().statistics();
    statistics.compilations = compilations_;
    statistics.compiler_runs = toolchain_.compiler_runs();
    statistics.functions = functions_;
    statistics.kernel_launches = launches_;
    return statistics;
  }

  void reset_peak_bytes() override { Allocator::shared().reset_peak_bytes(); }

 private:
  /// For each kernel, the function of the first that has the same body.
  std::vector<FunctionPointer> load(std::span<const codegen::Kernel> kernels,
                                    const codegen::Target& target, bool through_c) {
    std::unordered_map<const codegen::Block*, size_t> numbers;
    std::vector<codegen::Kernel> distinct;
    for (const codegen::Kernel& kernel : kernels) {
      if (numbers.try_emplace(kernel.body.get(), distinct.size()).second)
        distinct.push_back(kernel);
    }
    const std::vector<FunctionPointer> loaded =
        through_c ? toolchain_.load(distinct, target) : jit_.load(distinct, target);
    if (through_c == needs_compiler(target, options_.compiler)) functions_ += std::ssize(distinct);
    std::vector<FunctionPointer> functions;
    functions.reserve(kernels.size());
    for (const codegen::Kernel& kernel : kernels) {
      functions.push_back(loaded[numbers.at(kernel.body.get())]);
    }
    return functions;
  }

  std::unique_ptr<Executable> cross_checked(std::span<const codegen::Kernel> kernels,
                                            const codegen::Target& target) {
    const std::vector<FunctionPointer> emitted = load(kernels, target, false);
    const std::vector<FunctionPointer> compiled = load(kernels, target, true);
    std::vector<CheckedKernel> checked;
    for (size_t k = 0; k < kernels.size(); ++k) {
      const FunctionPointer& chosen = options_.compiler ? compiled[k] : emitted[k];
      checked.push_back({kernels[k], emitted[k], compiled[k],
                         make_executable(kernels.subspan(k, 1), {chosen}, pool_, launches_)});
    }
    return make_cross_check(std::move(checked));
  }

  const DeviceOptions options_;
  Jit jit_;
  Toolchain toolchain_;
  ThreadPool pool_;
  std::atomic<int64_t> compilations_ = 0;
  std::atomic<int64_t> launches_ = 0;
  std::atomic<int64_t> functions_ = 0;
};

}  // namespace

bool needs_compiler(const codegen::Target& target, const std::optional<std::string>& compiler) {
  return compiler || !codegen::can_emit_x86(target);
}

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
