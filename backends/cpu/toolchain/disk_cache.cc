#include "backends/cpu/toolchain/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <system_error>
#include <vector>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "backends/cpu/toolchain/files.h"

namespace quorem::backends::cpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;
/// Entries lie in a subfolder for their first hexadecimal digit. Each has its part of the limit, so
/// that a store lists only a part of the cache.
constexpr uintmax_t kSubfolders = 16;

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

std::string checksum(std::string_view key, std::string_view library) {
  return digest(digest(key) + digest(library));
}

bool is_private(const fs::path& path, mode_t kind) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_mode & S_IFMT) == kind &&
         status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool make_private_folder(const fs::path& path) {
  mkdir(path.c_str(), S_IRWXU);
  return is_private(path, S_IFDIR);
}

/// An entry, or the draft of one that a killed process left. The folder may hold others' files too.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.compare(kDigestLength, 3, ".so") == 0;
}

void trim(const fs::path& subfolder, uintmax_t limit) {
  struct File {
    fs::file_time_type last_use;
    uintmax_t size;
    fs::path path;
  };
  std::vector<File> files;
  std::error_code error;
  for (fs::directory_iterator entry(subfolder, error), end; entry != end; entry.increment(error)) {
    if (!is_ours(entry->path().filename())) continue;
    const uintmax_t size = entry->file_size(error);
    if (!error) files.push_back({entry->last_write_time(error), size, entry->path()});
  }
  std::ranges::sort(files, std::greater(), &File::last_use);
  uintmax_t total = 0;
  for (const File& file : files) {
    total += file.size;
    if (total > limit) fs::remove(file.path, error);
  }
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, uintmax_t limit) : limit_(limit) {
  std::error_code error;
  folder_ = fs::absolute(folder, error);
  if (!folder_.has_filename()) folder_ = folder_.parent_path();
}

fs::path DiskCache::entry_for(std::string_view key) const {
  const std::string name = digest(key);
  return folder_ / name.substr(0, 1) / (name + ".so");
}

std::optional<fs::path> DiskCache::find(std::string_view key) const {
  return read(key) ? std::optional(entry_for(key)) : std::nullopt;
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  const fs::path entry = entry_for(key);
  if (!is_private(folder_, S_IFDIR) || !is_private(entry.parent_path(), S_IFDIR) ||
      !is_private(entry, S_IFREG)) {
    return std::nullopt;
  }
  const std::string contents = read_file(entry).value_or("");
  if (contents.size() < kDigestLength) return std::nullopt;
  const auto library = std::string_view(contents).substr(0, contents.size() - kDigestLength);
  if (!contents.ends_with(checksum(key, library))) return std::nullopt;
  utimensat(AT_FDCWD, entry.c_str(), nullptr, 0);
  return std::string(library);
}

void DiskCache::store(std::string_view key, std::string_view library) const {
  const fs::path entry = entry_for(key);
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  if (!make_private_folder(folder_) || !make_private_folder(entry.parent_path())) return;

  std::string draft = entry.string() + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return;
  // There is no fsync: what a power cut tears fails its checksum.
  const std::string contents = std::string(library) + checksum(key, library);
  const bool whole = write(descriptor, contents.data(), contents.size()) == std::ssize(contents);
  if (close(descriptor) != 0 || !whole || rename(draft.c_str(), entry.c_str()) != 0) {
    unlink(draft.c_str());
  }
  trim(entry.parent_path(), limit_ / kSubfolders);
}

}  // namespace quorem::backends::cpu
