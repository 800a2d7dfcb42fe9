#include "backends/cpu/jit/perf_map.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"

namespace quorem::backends::cpu {

void add_to_perf_map(const void* start, size_t bytes, std::string_view name) {
  // Anyone can put a link or a pipe at a name in /tmp.
  const int file = open(absl::StrCat("/tmp/perf-", getpid(), ".map").c_str(),
                        O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  if (file < 0) return;
  struct stat status{};
  if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
      status.st_nlink == 1) {
    const std::string line = absl::StrCat(absl::Hex(reinterpret_cast<uintptr_t>(start)), " ",
                                          absl::Hex(bytes), " quorem::", std::string(name), "\n");
    [[maybe_unused]] const ssize_t written = write(file, line.data(), line.size());
  }
  close(file);
}

}  // namespace quorem::backends::cpu
