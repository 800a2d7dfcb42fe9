#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"

namespace quorem::exporting {

/// What starts the names of the C functions: `given`, or if that is empty, what C allows of the
/// file's own name. Throws std::invalid_argument if `given` cannot start them.
std::string export_name(const std::string& given, const std::filesystem::path& path);

/// Turns users' text into the names of one C function's parameters.
class Identifiers {
 public:
  /// Unlike those before it, and unlike any keyword or usual macro of C or C++.
  std::string add(std::string_view text);

 private:
  absl::flat_hash_set<std::string> taken_;
};

}  // namespace quorem::exporting
