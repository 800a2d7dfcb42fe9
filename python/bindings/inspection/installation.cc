#include <pybind11/stl.h>

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "backends/cpu/cpu_device.h"
#include "backends/cpu/processor.h"
#include "backends/cpu/toolchain/compiler.h"
#include "backends/cpu/toolchain/disk_cache.h"
#include "backends/settings.h"
#include "backends/vulkan/vulkan_device.h"
#include "python/bindings/arguments.h"

namespace quorem::python {
namespace {

using backends::cpu::DiskCache;

DiskCache users_cache() { return DiskCache(settings::cache_folder()); }

auto entries_and_bytes(DiskCache::Usage usage) {
  return py::make_tuple(usage.entries, usage.bytes);
}

}  // namespace

void bind_installation(py::module_& module) {
  module.def("_check_settings", [] {
    backends::cpu::detect_target();
    settings::vulkan();
    settings::verify();
    settings::cross_check();
    settings::perf();
  });
  module.def("_needs_compiler", [] {
    return backends::cpu::needs_compiler(backends::cpu::detect_target(), settings::c_compiler());
  });
  module.def("_compiler_path",
             [] { return decode_path(backends::cpu::Compiler(settings::c_compiler()).path()); });
  module.def("_processor", [] {
    const codegen::Target target = backends::cpu::detect_target();
    return py::make_tuple(to_string(target.instructions), target.vector_bytes, target.threads);
  });
  module.def("_rejected_gpus", [] {
    const backends::vulkan::Devices& devices = backends::vulkan::system_devices();
    return devices.has_rejected_gpu ? devices.obstacles : std::string();
  });
  module.def("_cache_folder", [] { return decode_path(users_cache().folder()); });
  module.def("_cache_usage", [] { return entries_and_bytes(users_cache().usage()); });
  module.def("_cache_obstacle", [] { return decode_path(users_cache().obstacle().value_or("")); });
  module.def("_clear_cache", [] { return entries_and_bytes(users_cache().clear()); });
}

}  // namespace quorem::python
