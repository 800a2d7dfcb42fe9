#include "backends/cpu/cross_check.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "codegen/ir/kernel/analysis.h"

namespace quorem::backends::cpu {
namespace {

std::span<std::byte> bytes_of(const Buffer& buffer) {
  return {static_cast<std::byte*>(buffer.host_data()), buffer.size()};
}

void compare(const codegen::Kernel& kernel, const codegen::Memory& memory,
             std::span<const std::byte> emitted, std::span<const std::byte> compiled) {
  if (std::ranges::equal(emitted, compiled)) return;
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
  explicit CrossCheck(std::vector<Rivals> kernels) : kernels_(std::move(kernels)) {}

  void run(std::span<const BufferPointer> slots,
           std::span<const uint64_t> parameters) const override {
    for (const auto& [kernel, machine_code, through_c] : kernels_) {
      const std::vector<bool> is_written = codegen::effects_of(kernel).written;
      std::vector<std::pair<const codegen::Memory*, std::vector<std::byte>>> copies;
      for (size_t k = 0; k < kernel.memories.size(); ++k) {
        const codegen::Memory& memory = kernel.memories[k];
        if (!is_written[k] || memory.space != codegen::Memory::Space::Argument) continue;
        const std::span<std::byte> bytes = bytes_of(*slots[memory.slot]);
        copies.emplace_back(&memory, std::vector(bytes.begin(), bytes.end()));
      }
      machine_code->run(slots, parameters);
      for (auto& [memory, copy] : copies) {
        std::ranges::swap_ranges(copy, bytes_of(*slots[memory->slot]));
      }
      through_c->run(slots, parameters);
      for (const auto& [memory, copy] : copies) {
        compare(kernel, *memory, copy, bytes_of(*slots[memory->slot]));
      }
    }
  }

 private:
  std::vector<Rivals> kernels_;
};

}  // namespace

std::unique_ptr<Executable> make_cross_check(std::vector<Rivals> kernels) {
  return std::make_unique<CrossCheck>(std::move(kernels));
}

}  // namespace quorem::backends::cpu
