#include "backends/cpu/toolchain/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "backends/cpu/toolchain/files.h"
#include "quorem/errors.h"
#include "symbolic/process/locks.h"

namespace quorem::backends::cpu {
namespace {

/// Whether the file reaches the end of its table of sections, which linkers put after the code.
bool is_whole(std::string_view image) {
  Elf64_Ehdr header{};
  if (image.size() < sizeof header) return false;
  std::memcpy(&header, image.data(), sizeof header);
  return header.e_shoff + (uint64_t{header.e_shnum} * header.e_shentsize) <= image.size();
}

/// A path to `file` that this process has not used before. dlopen returns the library that it
/// already has under a name, and descriptors' numbers are reused, so a count is spelled in binary,
/// as `/` and `./`. Keeping each descriptor open would instead exhaust the usual limit of 1,024.
std::string unique_path(const Descriptor& file) {
  static constinit std::atomic<uint64_t> count = 0;
  // A debugger opens this path too, and would take /proc/self/fd for its own descriptors.
  std::string path = absl::StrCat("/proc/self/task/", gettid(), "/fd/");
  for (uint64_t bits = ++count; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return absl::StrCat(path, file.number());
}

}  // namespace

Library::Library(std::string_view image) {
  if (!is_whole(image)) throw CompileError("the C compiler made a library that is cut short");
  const Descriptor file(memfd_create("quorem-kernels", MFD_CLOEXEC));
  if (file.number() < 0 || !file.write(image)) {
    throw CompileError("cannot copy the compiled kernels to a file in memory (memfd_create): " +
                       std::generic_category().message(errno));
  }
  // A child forked during dlopen would inherit the loader's lists half changed.
  const process::ForkDelay delay;
  handle_.reset(dlopen(unique_path(file).c_str(), RTLD_NOW | RTLD_LOCAL));
  if (handle_) return;
  throw CompileError(absl::StrCat("cannot load the compiled kernels: ", dlerror(),
                                  "\nLoading needs /proc, and permission to execute a memfd"));
}

void Library::Unload::operator()(void* handle) const noexcept {
  const process::ForkDelay delay;
  dlclose(handle);
}

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_.get(), name.c_str());
  if (address == nullptr) throw CompileError("the compiled library has no function " + name);
  return address;
}

}  // namespace quorem::backends::cpu
