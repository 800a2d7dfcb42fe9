#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace quorem::codegen {

/// One KernelFunction, after its constants. It is position-independent, and calls nothing.
struct MachineCode {
  /// The address of `bytes` must be a multiple of this.
  static constexpr size_t kAlignment = 64;

  std::vector<uint8_t> bytes;
  /// Where in them the function starts.
  size_t entry = 0;
};

}  // namespace quorem::codegen
