#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace quorem::backends::cpu {

/// A copy of some machine code, in pages that can be run. They are never writable while they are.
class CodePages {
 public:
  /// Throws MemoryError, or CompileError if the system lets the process make no code.
  explicit CodePages(std::span<const uint8_t> code);
  CodePages(const CodePages&) = delete;
  CodePages& operator=(const CodePages&) = delete;
  ~CodePages();

  uint8_t* data() const { return static_cast<uint8_t*>(pages_); }

 private:
  void* pages_;
  size_t size_;
};

}  // namespace quorem::backends::cpu
