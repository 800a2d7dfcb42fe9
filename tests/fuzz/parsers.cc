// libFuzzer's entry to the parsers of model files. `make fuzz` runs it.

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "core/io/files/parsers/gguf.h"
#include "core/io/files/parsers/recognize.h"
#include "core/io/files/parsers/safetensors.h"

namespace quorem::files {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

/// What the loader takes on trust.
void check(const Header& header, std::string_view file) noexcept {
  for (const StoredValue& value : header.metadata) value.decode();
  for (const StoredTensor& tensor : header.tensors) {
    require(tensor.shape.size() <= kMostAxes);
    int64_t elements = 1;
    for (const int64_t size : tensor.shape) {
      require(size >= 0);
      elements *= size;
    }
    if (tensor.dtype)
      require(std::ssize(tensor.bytes.value()) == elements * itemsize(*tensor.dtype));
    if (tensor.bytes) {
      require(tensor.bytes->data() >= file.data() &&
              tensor.bytes->data() + tensor.bytes->size() <= file.data() + file.size());
    }
  }
}

void parse(std::string_view file) try {
  switch (recognize(file)) {
    case FileKind::Gguf:
      return check(read_gguf(file), file);
    case FileKind::Safetensors:
      return check(read_safetensors(file), file);
    case FileKind::ShardIndex:
      for (const auto& [tensor, shard] : read_shard_index(file)) {
        require(!shard.starts_with('/') && !shard.starts_with("../") && shard != "..");
      }
  }
} catch (const FormatError& error) {
  for (const unsigned char byte : std::string_view(error.what())) require(byte >= ' ');
}

}  // namespace
}  // namespace quorem::files

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  quorem::files::parse({reinterpret_cast<const char*>(data), size});
  return 0;
}
