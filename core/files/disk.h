#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

/// Both classes throw filesystem_error.
namespace quorem::files {

/// A whole file, mapped read-only. It holds no descriptor.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  void* address_ = nullptr;
  size_t size_ = 0;
};

/// Written beside its path and then renamed, so that readers, and a crash, find the old file or the
/// new one whole. Maps of the old one stay as they were.
class ReplacementFile {
 public:
  explicit ReplacementFile(const std::filesystem::path& path);
  ReplacementFile(const ReplacementFile&) = delete;
  ReplacementFile& operator=(const ReplacementFile&) = delete;
  /// Removes what was written, unless it was committed.
  ~ReplacementFile();

  void write(std::string_view bytes);
  /// Ends the writing, so that any number of files can wait to be committed.
  void finish();
  void commit();

 private:
  /// As it was given, for errors.
  std::filesystem::path path_;
  /// Where its links lead.
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace quorem::files
