#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace quorem::backends::cpu {

/// The kernel cache on disk, which one user's processes share without locks. A failure of the disk
/// is only a cache miss.
///
/// An entry is the library followed by a 128-bit checksum of its key and its bytes, and appears by
/// an atomic rename. Nothing is read from a folder or file that another user can write.
class DiskCache {
 public:
  static constexpr uintmax_t kDefaultLimit = uintmax_t{256} << 20;

  struct Usage {
    uintmax_t entries = 0;
    uintmax_t bytes = 0;
  };

  /// An empty `folder` caches nothing. Past `limit` bytes, the least recently used entries go.
  explicit DiskCache(const std::filesystem::path& folder, uintmax_t limit = kDefaultLimit);

  /// The bytes stored under `key`.
  std::optional<std::string> read(std::string_view key) const;

  /// The first time in a process that this fails, it says why on standard error.
  void store(std::string_view key, std::string_view library) const;

  const std::filesystem::path& folder() const { return folder_; }
  Usage usage() const;
  /// Why nothing can be stored, with the remedy, or nothing if a trial store succeeds.
  std::optional<std::string> obstacle() const;
  /// Removes the entries and no other file, and returns what went.
  Usage clear() const;

 private:
  std::filesystem::path entry_for(std::string_view key) const;
  bool try_store(std::string_view key, std::string_view library) const;

  std::filesystem::path folder_;
  uintmax_t limit_;
};

}  // namespace quorem::backends::cpu
