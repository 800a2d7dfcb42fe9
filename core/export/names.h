#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"

namespace quorem::exporting {

/// Throws std::invalid_argument unless `name` can start the names of C functions and of files.
void check_export_name(const std::string& name);

/// Turns users' text into the names of one C function's parameters.
class Identifiers {
 public:
  /// Unlike those before it, and unlike any keyword or usual macro of C or C++.
  std::string add(std::string_view text);

 private:
  absl::flat_hash_set<std::string> taken_;
};

}  // namespace quorem::exporting
