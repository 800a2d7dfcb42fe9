#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

// Runs x86-64 code on the Tiger Lake that Bochs emulates, since QEMU has no AVX-512.

namespace quorem::codegen::bochs {

/// The address of the first byte of `memory`.
constexpr uint64_t kBase = 5 << 20;

struct Call {
  uint64_t function;
  std::array<uint64_t, 5> arguments;
};

/// Makes the calls, with no operating system, and leaves `memory` as they do. The pages at the
/// offsets `guards` are not mapped. Throws if a call faults.
void run(std::span<const Call> calls, std::span<const size_t> guards, std::string& memory);

}  // namespace quorem::codegen::bochs
