#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/kernel/kernel.h"
#include "codegen/ir/target.h"

// The interface of a backend: a device, its buffers and its compiled kernels.

namespace quorem::backends {

class Device;

/// A memory-mapped file whose pages a buffer borrows.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  virtual ~Mapping() = default;

  /// Throws FormatError if the file has changed, so that what was read from it cannot be trusted.
  virtual void check() const = 0;
};

/// Memory on a device.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  virtual Device& device() const = 0;
  virtual size_t size() const = 0;
  /// Null if the host cannot address it.
  virtual void* host_data() const = 0;
  /// Whether the memory belongs to someone else, and so must never be written.
  virtual bool is_borrowed() const = 0;
  virtual void write(std::span<const std::byte> bytes) = 0;
  /// Waits for the runs that write this buffer.
  virtual void read(std::span<std::byte> bytes) const = 0;
  /// Takes all the bytes of a buffer of the same device and size.
  virtual void copy_from(const Buffer& source) {
    source.read({static_cast<std::byte*>(host_data()), size()});
  }

  /// Whether another library may write to it at any time.
  bool is_volatile() const { return outside_writers.load(std::memory_order_relaxed) != 0; }

  /// How many arrays of other libraries share this memory: writable ones, and read-only ones.
  std::atomic<int> outside_writers = 0;
  std::atomic<int> outside_readers = 0;
  /// Names the present contents, for arrays that are derived from them, or is zero. Whoever may
  /// write to a buffer that is in use clears it.
  std::atomic<uint64_t> stamp = 0;
  /// A hint that the host will read it as soon as a kernel has written it.
  std::atomic<bool> is_awaited = false;
  /// Null unless the buffer is in a mapped file. Set before the buffer is shared.
  const Mapping* mapping = nullptr;
};

using BufferPointer = std::shared_ptr<Buffer>;

/// The compiled kernels of one plan. Several threads may run it at once.
class Executable {
 public:
  Executable() = default;
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  virtual ~Executable() = default;

  /// Runs the kernels in order. A slot that no kernel uses may be null. A device may only queue
  /// them, behind its earlier runs and copies; the buffers and the executable may be dropped at
  /// once.
  virtual void run(std::span<const BufferPointer> slots,
                   std::span<const uint64_t> parameters) const = 0;
  /// Runs them, and returns the seconds that each took, or nothing if the device cannot tell.
  virtual std::vector<double> run_timed(std::span<const BufferPointer> slots,
                                        std::span<const uint64_t> parameters) const {
    run(slots, parameters);
    return {};
  }
};

/// What a device has done since the process began.
struct Statistics {
  /// The bytes asked for by buffers and scratch that are still in use.
  int64_t live_bytes = 0;
  /// The most that `live_bytes` has been since `reset_peak_bytes`.
  int64_t peak_bytes = 0;
  /// Freed memory that is kept for reuse.
  int64_t cached_bytes = 0;
  /// Executables made, and on the CPU the distinct functions of each, added up.
  int64_t compilations = 0;
  int64_t functions = 0;
  /// How often the disk cache did not hold what a C compiler or a Vulkan driver had to make.
  int64_t compiler_runs = 0;
  int64_t kernel_launches = 0;
};

/// Devices live as long as the process.
class Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  /// The hardware, for people to read.
  virtual std::string description() const = 0;
  virtual codegen::Target target() const = 0;
  /// Uninitialised. Throws MemoryError.
  virtual BufferPointer allocate(size_t bytes) = 0;
  /// The kernel as this device's code, for people to read. Compiles nothing.
  virtual std::string source(const codegen::Kernel& kernel,
                             const codegen::Target& target) const = 0;
  /// The kernel as a SPIR-V module, or nothing on a device that takes none.
  virtual std::vector<uint32_t> words(const codegen::Kernel& /*kernel*/,
                                      const codegen::Target& /*target*/) const {
    return {};
  }
  /// `target` is the one that the kernels were scheduled for. Throws CompileError.
  virtual std::unique_ptr<Executable> compile(std::span<const codegen::Kernel> kernels,
                                              const codegen::Target& target) = 0;

  /// Has the device start on all that is queued.
  virtual void flush() {}
  /// Waits until all that is queued has run. Throws DeviceError if that failed.
  virtual void synchronize() {}

  virtual Statistics statistics() const = 0;
  virtual void reset_peak_bytes() = 0;
};

/// Throws DeviceError, listing the names that there are.
Device& find_device(std::string_view name);
/// The same, but `vulkan` on a machine that has none gives a device that can only plan.
Device& find_planning_device(std::string_view name);
/// The CPU, and then the Vulkan devices.
std::vector<Device*> all_devices();
/// The one that QUOREM_DEVICE named at the first call, or else the CPU.
Device& default_device();
Device& cpu_device();

/// A CPU buffer over memory that `owner` keeps alive. `data` is aligned to its elements.
BufferPointer borrow_host_memory(const void* data, size_t bytes, std::shared_ptr<const void> owner);

}  // namespace quorem::backends
