#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace quorem::backends::cpu {

std::optional<std::string> read_file(const std::filesystem::path& path);

/// Returns false if not all of it was written.
bool write_file(const std::filesystem::path& path, std::string_view contents);

/// A new folder that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  /// Throws CompileError.
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace quorem::backends::cpu
