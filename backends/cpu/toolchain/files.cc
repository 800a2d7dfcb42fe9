#include "backends/cpu/toolchain/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "quorem/errors.h"

namespace quorem::backends::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "quorem-compiling-";
constexpr std::string_view kFolderSuffix = "XXXXXX";

int open_folder(const fs::path& path) {
  return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

}  // namespace

void Descriptor::reset(int number) {
  if (number_ >= 0) close(number_);
  number_ = number;
}

std::optional<std::string> Descriptor::read() const {
  std::string contents;
  std::array<char, 1 << 14> piece{};
  while (true) {
    const ssize_t count = ::read(number_, piece.data(), piece.size());
    if (count == 0) return contents;
    if (count > 0) contents.append(piece.data(), count);
    if (count < 0 && errno != EINTR) return std::nullopt;
  }
}

bool Descriptor::write(std::string_view contents) const {
  while (!contents.empty()) {
    const ssize_t count = ::write(number_, contents.data(), contents.size());
    if (count > 0) {
      contents.remove_prefix(count);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return number_ >= 0;
}

std::optional<std::string> read_file(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read();
}

bool write_file(const fs::path& path, std::string_view contents) {
  return Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600))
      .write(contents);
}

TemporaryFolder::TemporaryFolder(const fs::path& place) {
  std::error_code ignored;
  // Until it is locked, another process may take the folder for an abandoned one.
  do {
    std::string name =
        fs::absolute(place, ignored) / std::string(kFolderPrefix).append(kFolderSuffix);
    if (mkdtemp(name.data()) == nullptr) {
      throw CompileError("cannot make a folder in " + place.string() + " (" +
                         std::generic_category().message(errno) + ")");
    }
    path_ = name;
    in_use_.reset(open_folder(path_));
    while (flock(in_use_.number(), LOCK_EX) != 0 && errno == EINTR) {
    }
  } while (access(path_.c_str(), F_OK) != 0 && errno == ENOENT);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void TemporaryFolder::remove_abandoned(const fs::path& place) {
  std::error_code error;
  for (fs::directory_iterator entry(place, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kFolderPrefix)) continue;
    if (name.size() != kFolderPrefix.size() + kFolderSuffix.size()) continue;
    const Descriptor folder(open_folder(entry->path()));
    struct stat status{};
    if (fstat(folder.number(), &status) == 0 && status.st_uid == geteuid() &&
        flock(folder.number(), LOCK_EX | LOCK_NB) == 0) {
      fs::remove_all(entry->path(), error);
    }
  }
}

}  // namespace quorem::backends::cpu
