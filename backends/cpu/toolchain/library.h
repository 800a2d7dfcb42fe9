#pragma once

#include <filesystem>
#include <memory>
#include <string>

namespace quorem::backends::cpu {

/// A shared library, loaded for as long as this lives. Its file may be removed meanwhile.
class Library {
 public:
  /// The file must be whole, since loading one that is cut short raises SIGBUS. Throws
  /// CompileError.
  explicit Library(const std::filesystem::path& path);

  /// Throws CompileError.
  template <class Pointer>
  Pointer function(const std::string& name) const {
    return reinterpret_cast<Pointer>(symbol(name));
  }

 private:
  struct Unload {
    void operator()(void* handle) const noexcept;
  };

  void* symbol(const std::string& name) const;

  std::unique_ptr<void, Unload> handle_;
};

}  // namespace quorem::backends::cpu
