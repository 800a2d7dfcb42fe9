#include "backends/cpu/jit/code_pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "quorem/errors.h"

namespace quorem::backends::cpu {
namespace {

/// Replaces `pages` by a file in memory that holds the same bytes. A service that may not make
/// writable memory executable, as under systemd's MemoryDenyWriteExecute, may still map one.
bool map_as_file(void* pages, size_t size) {
  const int file = memfd_create("quorem-kernels", MFD_CLOEXEC);
  if (file < 0) return false;
  const bool is_mapped =
      write(file, pages, size) == static_cast<ssize_t>(size) &&
      mmap(pages, size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) == pages;
  close(file);
  return is_mapped;
}

}  // namespace

CodePages::CodePages(std::span<const uint8_t> code)
    : pages_(mmap(nullptr, code.size(), PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)),
      size_(code.size()) {
  const auto no_room = [&] {
    return MemoryError(absl::StrCat("cannot map ", size_, " bytes for the code of kernels"));
  };
  if (pages_ == MAP_FAILED) throw no_room();
  std::memcpy(pages_, code.data(), size_);
  if (mprotect(pages_, size_, PROT_READ | PROT_EXEC) == 0) return;
  const int error = errno;
  if (error != ENOMEM && map_as_file(pages_, size_)) return;
  munmap(pages_, size_);
  if (error == ENOMEM) throw no_room();
  throw CompileError("this system does not let the process run the kernels that it generates: " +
                     std::generic_category().message(error));
}

CodePages::~CodePages() { munmap(pages_, size_); }

}  // namespace quorem::backends::cpu
