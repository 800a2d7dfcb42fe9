#include "core/io/files/parsers/header.h"

#include <algorithm>

namespace quorem::files {
namespace {

/// The bytes in the first character, or 0 if it is a control character or is not UTF-8.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) return lead >= ' ' && lead != 0x7f ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie the C1 controls and the overlong forms.
  constexpr uint32_t kLeast[] = {0xa0, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !is_surrogate ? length : 0;
}

}  // namespace

std::optional<Metadata> Header::find(std::string_view key) const {
  const auto found = std::ranges::find(metadata, key, &StoredValue::key);
  return found == metadata.end() ? std::nullopt : std::optional(found->decode());
}

std::string printable(std::string_view text) {
  constexpr size_t kMostBytes = 500;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string shown;
  while (!text.empty() && shown.size() < kMostBytes) {
    const size_t length = printable_length(text);
    const auto byte = static_cast<uint8_t>(text[0]);
    shown += length > 0 ? std::string(text.substr(0, length))
                        : std::string{'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return text.empty() ? shown : shown + "...";
}

std::string quote(std::string_view text) { return message("'", printable(text), "'"); }

uint64_t set_shape(StoredTensor& tensor, const std::vector<uint64_t>& sizes) {
  uint64_t count = 1;
  for (const uint64_t size : sizes) {
    if (__builtin_mul_overflow(count, std::max<uint64_t>(size, 1), &count) || count > uint64_t{1}
                                                                                          << 59) {
      refuse("the shape of the tensor ", quote(tensor.name), " overflows at the size ", size);
    }
  }
  tensor.shape.assign(sizes.begin(), sizes.end());
  return std::ranges::count(sizes, 0U) > 0 ? 0 : count;
}

void set_bytes(StoredTensor& tensor, std::string_view data, uint64_t offset, uint64_t count) {
  if (offset > data.size() || count > data.size() - offset) {
    refuse("the tensor ", quote(tensor.name), " goes past the end of the file: it has ", count,
           " bytes at offset ", offset, ", but the data ends at ", data.size(),
           "; the file is truncated or damaged, so fetch it again");
  }
  tensor.bytes = data.substr(offset, count);
}

void check_disjoint(const std::vector<StoredTensor>& tensors) {
  std::vector<const StoredTensor*> placed;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.bytes && !tensor.bytes->empty()) placed.push_back(&tensor);
  }
  std::ranges::sort(placed, {}, [](const StoredTensor* tensor) { return tensor->bytes->data(); });
  for (size_t k = 1; k < placed.size(); ++k) {
    const StoredTensor& before = *placed[k - 1];
    if (before.bytes->data() + before.bytes->size() > placed[k]->bytes->data()) {
      refuse("the tensors ", quote(before.name), " and ", quote(placed[k]->name), " overlap");
    }
  }
}

}  // namespace quorem::files
