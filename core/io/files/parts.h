#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "core/io/files/mapped_file.h"
#include "core/io/files/parsers/header.h"
#include "core/io/files/parsers/recognize.h"

namespace quorem::files {

/// One file of a checkpoint.
struct Part {
  std::filesystem::path path;
  std::shared_ptr<const MappedFile> file;
  FileKind kind = FileKind::Gguf;
  Header header;

  /// Returns `action()`, which reads the file's bytes, unless those have changed.
  template <class Action>
  auto reading(const Action& action) const;
};

/// The files that hold the tensors of what `load` is given: at least one, all of one kind.
std::vector<Part> open_parts(const std::filesystem::path& path);

template <class... Parts>
[[noreturn]] void refuse_file(const std::filesystem::path& path, const Parts&... reason) {
  refuse(printable(path.native()), ": ", reason...);
}

/// Returns `action()`, and puts the path before a FormatError that it throws.
template <class Action>
auto naming_file(const std::filesystem::path& path, const Action& action) try {
  return action();
} catch (const FormatError& error) {
  refuse_file(path, error.what());
}

template <class Action>
auto Part::reading(const Action& action) const {
  file->check();
  auto result = naming_file(path, action);
  file->check();
  return result;
}

}  // namespace quorem::files
