#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backends/cpu/processor.h"
#include "backends/device.h"
#include "backends/settings.h"

// The CPU backend: kernels become machine code, directly or through C, and run on a thread pool.

namespace quorem::backends::cpu {

/// The defaults are those of `cpu_device()`.
struct DeviceOptions {
  codegen::Target target = detect_target();
  /// If there is one, kernels go through C even where machine code can be emitted.
  std::optional<std::string> compiler = settings::c_compiler();
  /// Empty for no disk cache.
  std::string cache_folder = settings::cache_folder();
  bool cross_check = settings::cross_check();
  bool names_for_perf = settings::perf();
};

/// Whether kernels go through C, and not straight to machine code.
bool needs_compiler(const codegen::Target& target, const std::optional<std::string>& compiler);

/// A CPU device of its own, for tests of other targets and compilers. It must outlive its buffers
/// and executables. It runs on any CPU device's buffers, and they all count bytes together.
std::unique_ptr<Device> make_device(const DeviceOptions& options);

}  // namespace quorem::backends::cpu
