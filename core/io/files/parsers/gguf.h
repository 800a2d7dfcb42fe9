#pragma once

#include <string_view>

#include "core/io/files/parsers/header.h"

namespace quorem::files {

inline constexpr std::string_view kGgufMagic = "GGUF";

/// Versions 2 and 3, little-endian. `file` starts with the magic number.
Header read_gguf(std::string_view file);

}  // namespace quorem::files
