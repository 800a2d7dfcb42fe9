#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"

namespace quorem::exporting {

/// The prefix of the C functions' names: `given`, or if that is empty, the file's name made into an
/// identifier. Throws std::invalid_argument if `given` is not a valid prefix.
std::string export_name(const std::string& given, const std::filesystem::path& path);

/// Turns users' text into the names of one C function's parameters.
class Identifiers {
 public:
  /// Returns an identifier unlike earlier ones, and unlike any keyword or usual macro of C or C++.
  std::string add(std::string_view text);

 private:
  absl::flat_hash_set<std::string> taken_;
};

}  // namespace quorem::exporting
