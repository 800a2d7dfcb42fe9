#include "backends/cpu/toolchain/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <filesystem>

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

/// Given a name that it has seen, the loader returns the library that had it. So each call spells
/// the path differently, with a count in binary.
std::string spell_anew(const std::string& folder, const std::string& file) {
  static constinit std::atomic<uint64_t> count = 0;
  std::string path = folder + "/";
  for (uint64_t bits = ++count; bits != 0; bits /= 2) path += bits % 2 == 0 ? "/" : "./";
  return path + file;
}

/// Null if it fails, with the reason added to `failures`.
void* open_library(const std::string& folder, const std::string& file, std::string& failures) {
  // A child would inherit the loader's lists half changed.
  const process::ForkDelay delay;
  void* handle = dlopen(spell_anew(folder, file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) absl::StrAppend(&failures, "\n", dlerror());
  return handle;
}

void* load_from_memory(std::string_view image, std::string& failures) {
  const Descriptor file(memfd_create("quorem-kernels", MFD_CLOEXEC));
  if (!file.write(image)) return nullptr;
  // A debugger opens this path too, and would take /proc/self/fd for its own descriptors.
  return open_library(absl::StrCat("/proc/self/task/", gettid(), "/fd"),
                      absl::StrCat(file.number()), failures);
}

void* load_from_folder(std::string_view image, const std::filesystem::path& place,
                       std::string& failures) try {
  const TemporaryFolder folder(place);
  if (!write_file(folder.path() / "kernels.so", image)) return nullptr;
  return open_library(folder.path(), "kernels.so", failures);
} catch (const CompileError& error) {
  absl::StrAppend(&failures, "\n", error.what());
  return nullptr;
}

}  // namespace

Library::Library(std::string_view image) {
  if (!is_whole(image)) throw CompileError("the C compiler made a library that is cut short");
  std::string failures;
  handle_.reset(load_from_memory(image, failures));
  if (handle_) return;
  for (const std::filesystem::path& place : temporary_places()) {
    handle_.reset(load_from_folder(image, place, failures));
    if (handle_) return;
  }
  throw CompileError(
      "cannot load the compiled kernels, from memory or from a temporary folder; if those are "
      "mounted noexec, set TMPDIR to one that is not" +
      failures);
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
