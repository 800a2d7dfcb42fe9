#pragma once

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <string_view>

/// Throws filesystem_error, as everything in this file does on failure.
namespace quorem::files {

[[noreturn]] void fail(const char* what, const std::filesystem::path& path, int number = errno);

/// An open regular file.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// Replaces a file atomically: it is written beside its path and then renamed, so that readers, and
/// a crash, find the old file or the new one whole. Mappings of the old one stay as they were.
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
  /// The path with its symbolic links resolved.
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace quorem::files
