#include "core/io/files/disk.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/io/files/parsers/header.h"

namespace quorem::files {
namespace {

namespace fs = std::filesystem;

/// The system would read only up to a NUL, and so find another file.
void check_name(const fs::path& path) {
  if (path.native().find('\0') != std::string::npos) fail("a path holds a NUL", path, EINVAL);
}

void check_regular(const fs::path& path, const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail("expected a file", path, EISDIR);
  if (!S_ISREG(status.st_mode)) refuse("it is a pipe or a device, not a regular file");
}

}  // namespace

void fail(const char* what, const fs::path& path, int number) {
  throw fs::filesystem_error(what, path, std::error_code(number, std::generic_category()));
}

InputFile::InputFile(const fs::path& path) {
  check_name(path);
  // Opening a pipe would otherwise wait for its writer.
  descriptor_ = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor_ < 0) fail("cannot open", path);
  absl::Cleanup abandon = [this] { close(descriptor_); };
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail("cannot open", path);
  check_regular(path, status);
  std::move(abandon).Cancel();
}

InputFile::~InputFile() { close(descriptor_); }

ReplacementFile::ReplacementFile(const fs::path& path) : path_(path) {
  check_name(path);
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists) {
    check_regular(path, old);
    // A rename would replace even a file that is protected from writing.
    if (access(path.c_str(), W_OK) != 0) fail("cannot write", path);
  }
  target_ = exists ? fs::canonical(path) : fs::absolute(path);
  std::random_device random;
  temporary_ = target_.parent_path() / message(".quorem-", random(), "-", random(), ".partial");
  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) fail("cannot write", path);
  if (exists) fchmod(descriptor_, mode);  // What the umask took. Some file systems have no modes.
}

ReplacementFile::~ReplacementFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void ReplacementFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail("cannot write", path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void ReplacementFile::finish() {
  if (descriptor_ < 0) return;
  if (fsync(descriptor_) != 0) fail("cannot write", path_);
  close(std::exchange(descriptor_, -1));
}

void ReplacementFile::commit() {
  finish();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail("cannot write", path_);
  temporary_.clear();
  // The file is whole either way; this makes its name outlast a loss of power.
  const int folder = open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

}  // namespace quorem::files
