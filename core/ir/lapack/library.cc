#include "core/ir/lapack/library.h"

#include <dlfcn.h>

#include "backends/device.h"
#include "quorem/errors.h"
#include "symbolic/process/forks.h"
#include "symbolic/process/locks.h"

namespace quorem::lapack {
namespace {

/// Needs Lock::Code.
std::string& preferred_path() {
  static auto& path = *new std::string;
  return path;
}

void* open_lapack() {
  const std::string preferred = [] {
    const auto lock = process::lock(process::Lock::Code);
    return preferred_path();
  }();
  for (const char* name : {preferred.c_str(), "libopenblas.so.0", "liblapack.so.3"}) {
    void* handle = *name != '\0' ? dlopen(name, RTLD_NOW | RTLD_LOCAL) : nullptr;
    if (handle != nullptr) return handle;
  }
  throw DeviceError(
      "linalg needs LAPACK, and neither libopenblas.so.0 nor liblapack.so.3 was found. On Debian "
      "or Ubuntu, run: sudo apt-get install libopenblas0 (or, for Python: pip install "
      "scipy-openblas32)");
}

class Library {
 public:
  static const Library& get() {
    return process::made_once([] { return new Library; });
  }

  /// SciPy's build of OpenBLAS has a prefix on every name.
  void* find(const std::string& name) const {
    void* prefixed = dlsym(handle_, ("scipy_" + name).c_str());
    return prefixed != nullptr ? prefixed : dlsym(handle_, name.c_str());
  }

 private:
  Library() : handle_(open_lapack()) {
    process::delay_forks_of_libraries();
    // OpenBLAS has threads of its own. It gets no more than Quorem's kernels do.
    const auto threads = reinterpret_cast<int (*)()>(find("openblas_get_num_threads"));
    const auto set_threads = reinterpret_cast<void (*)(int)>(find("openblas_set_num_threads"));
    const int most = backends::cpu_device().target().threads;
    if (threads != nullptr && set_threads != nullptr && threads() > most) set_threads(most);
  }

  void* handle_;
};

}  // namespace

void prefer_library(const std::string& path) {
  const auto lock = process::lock(process::Lock::Code);
  preferred_path() = path;
}

void load() { Library::get(); }

void* find_routine(const std::string& name) {
  void* routine = Library::get().find(name + "_");
  if (routine == nullptr) throw DeviceError("linalg: the LAPACK library has no routine " + name);
  return routine;
}

}  // namespace quorem::lapack
