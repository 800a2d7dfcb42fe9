#pragma once

#include <sys/stat.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "backends/device.h"
#include "core/io/files/disk.h"

namespace quorem::files {

struct GuardedRange;

/// A whole file, mapped read-only. Another program may rewrite or truncate it at any time, so
/// whatever reads the bytes calls `check` afterwards. Until then truncated pages read as zeros,
/// instead of ending the process with SIGBUS.
class MappedFile final : public backends::Mapping {
 public:
  /// Throws filesystem_error.
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile() override;

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }
  void check() const override;

 private:
  bool has_changed() const;

  std::filesystem::path path_;
  /// Kept open, since its path may come to name another file.
  InputFile file_;
  struct stat opened_ = {};
  /// The latest ctime at which its contents were found unchanged, in nanoseconds.
  mutable std::atomic<int64_t> status_time_ = 0;
  mutable std::atomic<bool> is_spoiled_ = false;
  void* address_ = nullptr;
  size_t size_ = 0;
  size_t digest_ = 0;
  GuardedRange* range_ = nullptr;
};

}  // namespace quorem::files
