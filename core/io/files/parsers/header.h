#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/ir/message.h"
#include "quorem/dtype.h"
#include "quorem/errors.h"
#include "quorem/metadata.h"

/// The parsers are functions of a file's bytes alone, and link to nothing else, so that they can be
/// fuzzed by themselves. They throw only FormatError, and allocate for what they have read, never
/// for what a count promises.
namespace quorem::files {

static_assert(std::endian::native == std::endian::little, "tensors are mapped as they lie");

/// The greatest rank that a Tensor can have.
inline constexpr size_t kMostAxes = 64;

struct StoredTensor {
  std::string name;
  /// The file's word for the type of the elements: `F32`, `Q4_K`.
  std::string type;
  /// Nothing unless the elements are plain numbers that a tensor can hold.
  std::optional<DType> dtype;
  /// Slowest axis first.
  std::vector<int64_t> shape;
  /// Within the file. Nothing if the type, and so the size, is unknown.
  std::optional<std::string_view> bytes;
};

/// Decoded on demand, since a list takes many times more room in memory than in a file.
struct StoredValue {
  std::string key;
  std::function<Metadata()> decode;
};

/// It points into the bytes that it was read from.
struct Header {
  std::vector<StoredTensor> tensors;
  std::vector<StoredValue> metadata;

  std::optional<Metadata> find(std::string_view key) const;
};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... reason) {
  throw FormatError(message(reason...));
}

/// With control characters and broken UTF-8 as `\x1b`, and cut short if it is very long.
std::string printable(std::string_view text);
std::string quote(std::string_view text);

/// Sets the tensor's shape and returns its number of elements. Refuses one that no Tensor can have.
uint64_t set_shape(StoredTensor& tensor, const std::vector<uint64_t>& sizes);
/// Sets its bytes to a part of the file's data section. Refuses a part that is not all there.
void set_bytes(StoredTensor& tensor, std::string_view data, uint64_t offset, uint64_t count);
/// Refuses tensors that share a byte.
void check_disjoint(const std::vector<StoredTensor>& tensors);

}  // namespace quorem::files
