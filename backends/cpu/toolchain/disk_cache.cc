#include "backends/cpu/toolchain/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>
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
/// An older temporary file was left by a killed process. Removing a live one only loses its entry.
constexpr std::chrono::minutes kLongestWrite(1);

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return absl::StrCat(absl::Hex(hash.high64, absl::kZeroPad16),
                      absl::Hex(hash.low64, absl::kZeroPad16));
}

std::string checksum(std::string_view key, std::string_view library) {
  return digest(digest(key) + digest(library));
}

bool is_private(const struct stat& status, mode_t kind) {
  return (status.st_mode & S_IFMT) == kind && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool is_private(const fs::path& path, mode_t kind) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && is_private(status, kind);
}

bool make_private_folder(const fs::path& path) {
  mkdir(path.c_str(), S_IRWXU);
  return is_private(path, S_IFDIR);
}

/// The folder of the entries. A shared folder, a group's or a sticky one like /tmp, has a private
/// subfolder for each user. If anybody could replace that subfolder, `folder` itself is returned,
/// and then fails `is_private`.
fs::path root_of(const fs::path& folder) {
  struct stat status{};
  if (stat(folder.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) == 0 ||
      (status.st_mode & (S_IWOTH | S_ISVTX)) == S_IWOTH) {
    return folder;
  }
  std::error_code ignored;
  const fs::path own = folder / absl::StrCat("user-", geteuid());
  return fs::is_symlink(own, ignored) ? folder : own;
}

/// Whether `name` is an entry or an entry's temporary file. The folder may hold other files too.
bool is_ours(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == kDigestLength &&
         name.compare(kDigestLength, 3, ".so") == 0;
}

struct EntryFile {
  fs::file_time_type last_use;
  uintmax_t size;
  fs::path path;
};

std::vector<EntryFile> entries_in(const fs::path& subfolder) {
  std::vector<EntryFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(subfolder, error), end; entry != end; entry.increment(error)) {
    if (!is_ours(entry->path().filename())) continue;
    const uintmax_t size = entry->file_size(error);
    if (!error) files.push_back({entry->last_write_time(error), size, entry->path()});
  }
  return files;
}

std::vector<fs::path> subfolders_of(const fs::path& folder) {
  const fs::path root = root_of(folder);
  std::vector<fs::path> subfolders;
  for (uintmax_t digit = 0; digit < kSubfolders && !folder.empty(); ++digit) {
    subfolders.push_back(root / absl::StrCat(absl::Hex(digit)));
  }
  return subfolders;
}

void trim(const fs::path& subfolder, uintmax_t limit) {
  std::vector<EntryFile> files = entries_in(subfolder);
  std::ranges::sort(files, std::greater(), &EntryFile::last_use);
  const auto now = fs::file_time_type::clock::now();
  uintmax_t total = 0;
  std::error_code ignored;
  for (const EntryFile& file : files) {
    const bool is_abandoned = file.path.extension() != ".so" && file.last_use < now - kLongestWrite;
    if (!is_abandoned) total += file.size;
    if (is_abandoned || total > limit) fs::remove(file.path, ignored);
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
  return root_of(folder_) / name.substr(0, 1) / (name + ".so");
}

std::optional<std::string> DiskCache::read(std::string_view key) const {
  const fs::path entry = entry_for(key);
  const fs::path subfolder = entry.parent_path();
  if (!is_private(subfolder.parent_path(), S_IFDIR) || !is_private(subfolder, S_IFDIR)) {
    return std::nullopt;
  }
  // The file that is checked must be the one that is read, whatever is renamed meanwhile.
  const Descriptor file(open(entry.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (fstat(file.number(), &status) != 0 || !is_private(status, S_IFREG) ||
      std::cmp_greater(status.st_size, limit_)) {
    return std::nullopt;
  }
  const std::string contents = file.read().value_or("");
  if (contents.size() < kDigestLength) return std::nullopt;
  const auto library = std::string_view(contents).substr(0, contents.size() - kDigestLength);
  if (!contents.ends_with(checksum(key, library))) return std::nullopt;
  futimens(file.number(), nullptr);
  return std::string(library);
}

bool DiskCache::try_store(std::string_view key, std::string_view library) const {
  const fs::path entry = entry_for(key);
  const fs::path subfolder = entry.parent_path();
  std::error_code ignored;
  fs::create_directories(folder_.parent_path(), ignored);
  if (!make_private_folder(subfolder.parent_path()) || !make_private_folder(subfolder))
    return false;

  std::string temporary = entry.string() + ".XXXXXX";
  const Descriptor file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.number() < 0) return false;
  // No fsync is needed: an entry that a power cut tears fails its checksum.
  const bool is_stored = file.write(std::string(library) + checksum(key, library)) &&
                         rename(temporary.c_str(), entry.c_str()) == 0;
  if (!is_stored) unlink(temporary.c_str());
  trim(subfolder, limit_ / kSubfolders);
  return is_stored;
}

void DiskCache::store(std::string_view key, std::string_view library) const {
  static constinit std::atomic<bool> has_warned = false;
  if (try_store(key, library) || has_warned) return;
  // There is no obstacle if the store only lost a race with a process that clears the cache.
  if (const auto reason = obstacle(); reason && !has_warned.exchange(true)) {
    std::fprintf(stderr, "quorem: compiled kernels are not kept, so each run compiles them: %s\n",
                 reason->c_str());
  }
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (const fs::path& subfolder : subfolders_of(folder_)) {
    for (const EntryFile& file : entries_in(subfolder)) {
      ++usage.entries;
      usage.bytes += file.size;
    }
  }
  return usage;
}

std::optional<std::string> DiskCache::obstacle() const {
  if (folder_.empty()) return "there is no home folder; set QUOREM_CACHE_DIR";
  constexpr std::string_view kProbe = "a probe";
  try_store(kProbe, kProbe);
  std::error_code ignored;
  const bool works = read(kProbe) && fs::remove(entry_for(kProbe), ignored);
  std::vector<fs::path> folders = subfolders_of(folder_);
  folders.insert(folders.begin(), root_of(folder_));
  for (const fs::path& folder : folders) {
    if (!fs::is_directory(folder, ignored) || is_private(folder, S_IFDIR)) continue;
    return folder.string() +
           " is another user's, or others can write to it, so it is not used; remove that "
           "permission (chmod go-w), or set QUOREM_CACHE_DIR to a folder of your own";
  }
  if (works) return std::nullopt;
  return "nothing can be written to " + folder_.string() +
         "; make room there, or set QUOREM_CACHE_DIR to a folder that you can write";
}

DiskCache::Usage DiskCache::clear() const {
  Usage removed;
  std::error_code ignored;
  for (const fs::path& subfolder : subfolders_of(folder_)) {
    for (const EntryFile& file : entries_in(subfolder)) {
      if (!fs::remove(file.path, ignored)) continue;
      ++removed.entries;
      removed.bytes += file.size;
    }
    rmdir(subfolder.c_str());  // Only if it is empty.
  }
  return removed;
}

}  // namespace quorem::backends::cpu
