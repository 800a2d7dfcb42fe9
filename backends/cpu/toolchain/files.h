#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "backends/settings.h"

// File descriptors and temporary folders for the compiler and the kernel cache.

namespace quorem::backends::cpu {

/// Owns a file descriptor. A negative one stands for a failure to open.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { reset(-1); }

  int number() const { return number_; }
  void reset(int number);

  /// Reads from the current position to the end.
  std::optional<std::string> read() const;
  /// Returns false if not all of it was written.
  bool write(std::string_view contents) const;

 private:
  int number_;
};

std::optional<std::string> read_file(const std::filesystem::path& path);

/// Returns false if not all of it was written.
bool write_file(const std::filesystem::path& path, std::string_view contents);

/// A new folder that only this user can enter. It is removed with all that it holds.
class TemporaryFolder {
 public:
  /// Throws CompileError.
  explicit TemporaryFolder(const std::filesystem::path& place = settings::temporary_folder());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }

  /// Removes those in `place` whose processes were killed.
  static void remove_abandoned(const std::filesystem::path& place);

 private:
  std::filesystem::path path_;
  /// An flock that marks the folder as in use. The system releases it however the process ends.
  Descriptor in_use_;
};

}  // namespace quorem::backends::cpu
