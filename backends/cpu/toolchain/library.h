#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace quorem::backends::cpu {

/// A shared library, loaded with dlopen for as long as this lives. It is a private copy in a memfd,
/// since truncating a loaded file ends the process with SIGBUS, and its folder may be noexec.
class Library {
 public:
  /// `image` is the contents of the library's file. Throws CompileError.
  explicit Library(std::string_view image);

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
