#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace quorem::backends::cpu {

/// The system's GCC or Clang.
class Compiler {
 public:
  /// Finds the program `name`, or else the first of the usual names on the PATH. Starts nothing.
  /// Throws CompileError, saying what to install.
  explicit Compiler(const std::optional<std::string>& name);

  const std::filesystem::path& path() const { return path_; }

  /// All that `compile` depends on, as text. It changes when the program is upgraded.
  std::string fingerprint(std::string_view source, std::span<const std::string> flags) const;

  /// Makes a shared library in `folder` and returns its path. Throws CompileError with what the
  /// compiler printed.
  std::filesystem::path compile(std::string_view source, std::span<const std::string> flags,
                                const std::filesystem::path& folder) const;

 private:
  std::filesystem::path path_;
};

}  // namespace quorem::backends::cpu
