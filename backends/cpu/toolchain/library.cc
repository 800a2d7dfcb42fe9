#include "backends/cpu/toolchain/library.h"

#include <dlfcn.h>

#include "quorem/errors.h"

namespace quorem::backends::cpu {

Library::Library(const std::filesystem::path& path)
    : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) {
    throw CompileError(
        std::string("cannot load the compiled kernels (") + dlerror() +
        "); if that folder is mounted noexec, set QUOREM_CACHE_DIR to one that is not");
  }
}

void Library::Unload::operator()(void* handle) const noexcept { dlclose(handle); }

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) throw CompileError("the compiled library has no function " + name);
  return address;
}

}  // namespace quorem::backends::cpu
