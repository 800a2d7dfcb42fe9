#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backends/cpu/toolchain/subprocess.h"

namespace quorem::backends::cpu {

/// Runs the system's C compiler, GCC or Clang, to make a shared library.
class Compiler {
 public:
  /// Finds the program `name`, or else the first of the usual names on the PATH. Starts nothing.
  /// Throws CompileError, saying what to install.
  explicit Compiler(const std::optional<std::string>& name);

  const std::filesystem::path& path() const { return path_; }

  /// The cache key: all that `compile` depends on, as text. Upgrading the compiler changes it.
  std::string fingerprint(std::string_view source, std::span<const std::string> flags) const;

  /// Returns the contents of a shared library. Throws CompileError with what the compiler printed,
  /// or what `check` throws while it runs.
  std::string compile(std::string_view source, std::span<const std::string> flags,
                      WaitCheck check) const;

 private:
  std::filesystem::path path_;
};

}  // namespace quorem::backends::cpu
