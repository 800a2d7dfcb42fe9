#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace quorem::backends::cpu {

/// A shared library, loaded for as long as this lives. It is a copy that nothing else can reach,
/// since cutting a file that is loaded ends the process with SIGBUS.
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
