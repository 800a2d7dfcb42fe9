#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "backends/device.h"

namespace quorem::backends {

/// An Executable whose kernels run on the host's memory. The parts of `run` can be called apart, so
/// that each step of a loop costs only its kernels' calls.
class HostExecutable : public Executable {
 public:
  virtual int64_t scratch_bytes() const = 0;
  /// It serves any executable that needs no more bytes. Null if none are needed.
  virtual std::shared_ptr<std::byte> allocate_scratch() const = 0;
  /// Runs the kernels on the slots' addresses. Only a kernel of several tasks hears Ctrl-C.
  virtual void launch(void* const* addresses, std::span<const uint64_t> parameters,
                      std::byte* scratch) const = 0;
  /// Adds to the device's statistics, which `launch` leaves alone.
  virtual void count_launches(int64_t kernels) const = 0;
};

}  // namespace quorem::backends
