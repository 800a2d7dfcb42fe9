#include "backends/cpu/cross_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen/ir/kernel/analysis.h"
#include "symbolic/process/interruption.h"

namespace quorem::backends::cpu {
namespace {

/// For each of a kernel's memories, its bytes if it is an argument that the kernel writes.
using Written = std::vector<std::vector<std::byte>>;

// A kernel may store what it computed from unwritten scratch, in elements that nothing reads. One
// thread and cleared scratch make those the same too.
Written run_on_copies(const codegen::Kernel& kernel, const Function& function,
                      std::span<const BufferPointer> slots, std::span<const uint64_t> scalars) {
  const std::vector<bool> is_written = codegen::effects_of(kernel).written;
  Written copies(kernel.memories.size());
  std::vector<void*> table;
  for (size_t k = 0; k < kernel.memories.size(); ++k) {
    if (kernel.memories[k].space != codegen::Memory::Space::Argument) continue;
    const Buffer& buffer = *slots[kernel.memories[k].slot];
    auto* data = static_cast<std::byte*>(buffer.host_data());
    if (is_written[k]) copies[k].assign(data, data + buffer.size());
    const int slot = function.memories[k].slot;
    table.resize(std::max<size_t>(table.size(), slot + 1));
    table[slot] = is_written[k] ? copies[k].data() : data;
  }
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  std::vector<Line> scratch(codegen::scratch_bytes(kernel) / sizeof(Line));
  constexpr int64_t kTasksInCall = 3;
  const int64_t tasks = count_tasks(kernel.task.upper(), kernel.sizes, scalars);
  for (int64_t task = 0; task < tasks; task += kTasksInCall) {
    process::check_interruption();
    function.entry(table.data(), scalars.data(), scratch.data(), task,
                   std::min(task + kTasksInCall, tasks));
  }
  return copies;
}

void compare(const codegen::Kernel& kernel, const codegen::Memory& memory,
             std::span<const std::byte> emitted, std::span<const std::byte> compiled) {
  if (compiled.empty() || std::memcmp(emitted.data(), compiled.data(), compiled.size()) == 0)
    return;
  const size_t size = itemsize(memory.dtype);
  for (size_t start = 0; start + size <= compiled.size(); start += size) {
    codegen::Literal own{memory.dtype};
    codegen::Literal other{memory.dtype};
    std::memcpy(&own.bits, &emitted[start], size);
    std::memcpy(&other.bits, &compiled[start], size);
    if (own == other || (std::isnan(own.to_double()) && std::isnan(other.to_double()))) continue;
    throw std::logic_error(absl::StrCat("element ", start / size, " of slot ", memory.slot, " is ",
                                        to_string(own), " from machine code but ", to_string(other),
                                        " from C, in\n", to_string(kernel)));
  }
}

class CrossCheck final : public Executable {
 public:
  explicit CrossCheck(std::vector<CheckedKernel> kernels) : kernels_(std::move(kernels)) {}

  void run(std::span<const BufferPointer> slots,
           std::span<const uint64_t> parameters) const override {
    run_timed(slots, parameters);
  }

  std::vector<double> run_timed(std::span<const BufferPointer> slots,
                                std::span<const uint64_t> parameters) const override {
    std::vector<double> seconds;
    for (const auto& [kernel, machine_code, through_c, executable] : kernels_) {
      const std::span<const uint64_t> scalars = parameters.subspan(kernel.first_slot);
      const Written emitted = run_on_copies(kernel, *machine_code, slots, scalars);
      const Written compiled = run_on_copies(kernel, *through_c, slots, scalars);
      for (size_t k = 0; k < emitted.size(); ++k) {
        compare(kernel, kernel.memories[k], emitted[k], compiled[k]);
      }
      seconds.push_back(executable->run_timed(slots, parameters).front());
    }
    return seconds;
  }

 private:
  std::vector<CheckedKernel> kernels_;
};

}  // namespace

std::unique_ptr<Executable> make_cross_check(std::vector<CheckedKernel> kernels) {
  return std::make_unique<CrossCheck>(std::move(kernels));
}

}  // namespace quorem::backends::cpu
