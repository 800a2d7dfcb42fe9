#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backends/host_executable.h"
#include "core/compiler/execution_plan.h"

namespace quorem::planning {

struct KernelTime;

/// A plan's commands, with each Launch compiled. Several threads may run it at once.
class CommandRunner {
 public:
  /// `execution` and `sizes`, those of its program, must outlive it.
  CommandRunner(const ExecutionPlan& execution, std::span<const symbolic::Index> sizes,
                backends::Device& device, const codegen::Target& target);

  /// May exchange the buffers of `slots`. If `times` is given, it gets each kernel's time,
  /// or nothing if the device cannot tell.
  void run(std::span<backends::BufferPointer> slots, std::span<const uint64_t> scalars,
           std::vector<KernelTime>* times) const;

 private:
  void compile(const Commands& commands, backends::Device& device, const codegen::Target& target);

  const ExecutionPlan& execution_;
  std::span<const symbolic::Index> sizes_;
  /// At the first kernel of each Launch. Null elsewhere.
  std::vector<std::unique_ptr<backends::Executable>> executables_;
  /// If they run on the host, the one that needs the most scratch. Otherwise null.
  const backends::HostExecutable* host_ = nullptr;
};

}  // namespace quorem::planning
