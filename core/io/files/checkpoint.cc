#include "quorem/checkpoint.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "core/io/files/parts.h"
#include "core/io/files/weights.h"
#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/quantization.h"

namespace quorem {
namespace {

using files::Part;
using files::quote;
using files::StoredTensor;

/// Nothing if it cannot be decoded.
std::optional<DType> decoded_dtype(const Part& part, const StoredTensor& stored) {
  const bool is_quantized = part.kind == files::FileKind::Gguf && find_block_format(stored.type);
  return is_quantized ? DType::Float32 : stored.dtype;
}

Tensor place(const Part& part, std::string_view characters, const Shape& shape, DType dtype,
             const Device& device) {
  const auto bytes = std::as_bytes(std::span(characters));
  const bool is_aligned = reinterpret_cast<uintptr_t>(bytes.data()) % itemsize(dtype) == 0;
  if (!is_aligned || device != Device("cpu")) return from_bytes(bytes, shape, dtype, device);
  backends::BufferPointer buffer =
      backends::borrow_host_memory(bytes.data(), bytes.size(), part.file);
  buffer->mapping = part.file.get();
  return primitives::input(std::move(buffer), dtype, shape);
}

Tensor decode(const Part& part, const StoredTensor& stored, const Device& device) {
  if (!decoded_dtype(part, stored)) {
    files::refuse("the tensor ", quote(stored.name), " ", files::undecodable(stored.type));
  }
  Shape shape(stored.shape.begin(), stored.shape.end());
  if (stored.dtype == DType::Bool &&
      std::ranges::any_of(*stored.bytes, [](char byte) { return byte != 0 && byte != 1; })) {
    files::refuse("the tensor ", quote(stored.name), " has a bool that is neither 0 nor 1");
  }
  if (stored.dtype) return place(part, *stored.bytes, shape, *stored.dtype, device);
  const BlockFormat format = *find_block_format(stored.type);
  shape.back() = stored.shape.back() / block_size(format) * block_bytes(format);
  return from_blocks(place(part, *stored.bytes, shape, DType::UInt8, device), format);
}

}  // namespace

struct Checkpoint::Contents {
  std::filesystem::path path;
  Device device;
  std::vector<Part> parts;
  std::vector<Entry> entries;

  // These point into `parts`.
  absl::flat_hash_map<std::string_view, std::pair<const Part*, const StoredTensor*>> tensors;
  absl::flat_hash_map<std::string_view, std::pair<const Part*, const files::StoredValue*>> values;
  std::vector<std::string> keys;

  void add(const Part& part) {
    for (const StoredTensor& stored : part.header.tensors) {
      const auto [found, is_new] = tensors.try_emplace(stored.name, &part, &stored);
      if (!is_new) {
        files::refuse_file(part.path, "the tensor ", quote(stored.name), " is also in ",
                           quote(found->second.first->path.filename().native()));
      }
      entries.push_back({stored.name,
                         stored.dtype ? std::string(to_string(*stored.dtype)) : stored.type,
                         Shape(stored.shape.begin(), stored.shape.end())});
      if (stored.bytes) entries.back().nbytes = std::ssize(*stored.bytes);
    }
    for (const files::StoredValue& value : part.header.metadata) {
      if (values.try_emplace(value.key, &part, &value).second) keys.push_back(value.key);
    }
  }
};

Checkpoint load(const std::filesystem::path& path, const Device& device) {
  auto contents = std::make_shared<Checkpoint::Contents>(
      Checkpoint::Contents{.path = path, .device = device, .parts = files::open_parts(path)});
  for (const Part& part : contents->parts) {
    part.file->check();
    contents->add(part);
  }
  return Checkpoint(std::move(contents));
}

std::string_view Checkpoint::format() const {
  return contents_->parts.front().kind == files::FileKind::Gguf ? "gguf" : "safetensors";
}

const std::vector<Checkpoint::Entry>& Checkpoint::entries() const { return contents_->entries; }
bool Checkpoint::contains(std::string_view name) const { return contents_->tensors.contains(name); }

Tensor Checkpoint::operator[](std::string_view name) const {
  const auto found = contents_->tensors.find(name);
  if (found == contents_->tensors.end()) {
    throw std::out_of_range(
        message(files::printable(contents_->path.native()), " has no tensor ", quote(name)));
  }
  const Part& part = *found->second.first;
  const StoredTensor& stored = *found->second.second;
  return part.reading([&] { return decode(part, stored, contents_->device); });
}

std::vector<std::string> Checkpoint::metadata_keys() const { return contents_->keys; }

std::optional<Metadata> Checkpoint::metadata(std::string_view key) const {
  const auto found = contents_->values.find(key);
  if (found == contents_->values.end()) return std::nullopt;
  const auto [part, value] = found->second;
  return part->reading(value->decode);
}

NamedTensors Checkpoint::expect(const WeightContract& contract) const {
  std::vector<files::FoundWeight> found;
  for (const Entry& entry : entries()) {
    const auto [part, stored] = contents_->tensors.at(entry.name);
    found.push_back({&entry, decoded_dtype(*part, *stored)});
  }
  NamedTensors weights;
  for (auto& [name, roles] :
       files::naming_file(contents_->path, [&] { return check_weights(contract, found); })) {
    weights.emplace_back(name, Tensor((*this)[name].node(), std::move(roles)));
  }
  return weights;
}

}  // namespace quorem
