#pragma once

#include <string_view>

namespace quorem::files {

enum class FileKind { Gguf, Safetensors, ShardIndex };

/// By the first bytes. For any other file, throws a FormatError that says what it seems to be.
FileKind recognize(std::string_view file);

}  // namespace quorem::files
