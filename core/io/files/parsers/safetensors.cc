#include "core/io/files/parsers/safetensors.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <unordered_set>

#include "core/io/files/parsers/json.h"
#include "quorem/errors.h"

namespace quorem::files {
namespace {

using Kind = JsonValue::Kind;
using Type = std::pair<std::string_view, DType>;

constexpr uint64_t kLongestHeader = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr Type kTypes[] = {
    {"BOOL", DType::Bool},   {"I8", DType::Int8},       {"I16", DType::Int16},
    {"I32", DType::Int32},   {"I64", DType::Int64},     {"U8", DType::UInt8},
    {"U16", DType::UInt16},  {"U32", DType::UInt32},    {"U64", DType::UInt64},
    {"F16", DType::Float16}, {"BF16", DType::BFloat16}, {"F32", DType::Float32},
    {"F64", DType::Float64}, {"C64", DType::Complex64},
};

std::string_view header_text(std::string_view file) {
  uint64_t length = 0;
  if (file.size() < sizeof length) refuse("it is truncated, with only ", file.size(), " bytes");
  std::memcpy(&length, file.data(), sizeof length);
  const std::string_view rest = file.substr(sizeof length);
  if (length > rest.size() && __builtin_bswap64(length) <= rest.size() &&
      rest.substr(0, __builtin_bswap64(length)).find('}') != std::string_view::npos) {
    refuse("its byte order is swapped: the header's length is big-endian, which safetensors ",
           "does not allow");
  }
  if (length > rest.size()) {
    refuse("the header goes past the end of the file: it has ", length, " bytes, but only ",
           rest.size(), " are left; the file is truncated or damaged, so fetch it again");
  }
  if (length > kLongestHeader) {
    refuse("the header has ", length, " bytes, over the limit of ", kLongestHeader);
  }
  return rest.substr(0, length);
}

/// A tensor's fields, as far as they have been read.
struct Description {
  std::string name;
  std::optional<std::string> type;
  std::optional<std::vector<uint64_t>> shape;
  std::optional<std::vector<uint64_t>> offsets;

  /// Fields that are not the format's are passed over.
  void read(const JsonValue& value) {
    const std::string& field = value.path[1];
    if (field == "dtype") {
      if (value.kind != Kind::String) refuse("the dtype of ", quote(name), " is not a string");
      type = value.string;
    } else if (field == "shape" || field == "data_offsets") {
      auto& list = field == "shape" ? shape : offsets;
      if (value.kind != (list ? Kind::Count : Kind::Array)) {
        refuse("'", field, "' of ", quote(name), " is not a list of whole numbers from 0 up");
      }
      if (!list) {
        list.emplace();
      } else if (list->size() < kMostAxes) {
        list->push_back(value.count);
      } else {
        refuse("'", field, "' of ", quote(name), " has over ", kMostAxes, " numbers");
      }
    }
  }

  StoredTensor locate(std::string_view data) const {
    if (!type || !shape || !offsets) {
      refuse("the tensor ", quote(name), " needs all of dtype, shape and data_offsets");
    }
    if (offsets->size() != 2 || offsets->front() > offsets->back()) {
      refuse("'data_offsets' of ", quote(name), " is not a start and then a stop");
    }
    StoredTensor tensor{.name = name, .type = *type};
    const uint64_t elements = set_shape(tensor, *shape);
    set_bytes(tensor, data, offsets->front(), offsets->back() - offsets->front());
    const auto* known = std::ranges::find(kTypes, *type, &Type::first);
    if (known == std::end(kTypes)) return tensor;
    tensor.dtype = known->second;
    if (elements * itemsize(known->second) != tensor.bytes->size()) {
      refuse("the tensor ", quote(name), " has ", tensor.bytes->size(), " bytes, but its ",
             elements, " elements of ", *type, " take ", elements * itemsize(known->second));
    }
    return tensor;
  }
};

void read_metadata(const JsonValue& value, Header& header) {
  if (value.path.size() == 1 && (value.kind == Kind::Object || value.kind == Kind::Null)) return;
  if (value.path.size() == 1 || value.kind != Kind::String) {
    refuse(kMetadataKey, " must be an object of strings");
  }
  header.metadata.push_back(
      {value.path[1], [text = std::string(value.string)] { return Metadata{text}; }});
}

/// Checks the path's text alone: a symbolic link may lead anywhere, as in Hugging Face's cache.
bool stays_in_folder(const std::string& shard) {
  const std::filesystem::path path(shard);
  return path.is_relative() && std::find(path.begin(), path.end(), "..") == path.end();
}

void append_member(std::string& object, const std::string& key, std::string_view value) {
  object += message(object.empty() ? "" : ",", json_string(key), ":", value);
}

}  // namespace

Header read_safetensors(std::string_view file) {
  const std::string_view text = header_text(file);
  const std::string_view data = file.substr(sizeof(uint64_t) + text.size());

  Header header;
  std::optional<Description> current;
  const auto finish_current = [&] {
    if (current) header.tensors.push_back(current->locate(data));
  };
  walk_json("the header", text, [&](const JsonValue& value) {
    if (value.path.empty()) {
      if (value.kind != Kind::Object) refuse("the header is not a JSON object");
    } else if (value.path[0] == kMetadataKey) {
      read_metadata(value, header);
    } else if (value.path.size() == 1) {
      finish_current();
      current = Description{.name = value.path[0]};
    } else {
      current->read(value);
    }
  });
  finish_current();

  check_disjoint(header.tensors);
  size_t covered = 0;
  for (const StoredTensor& tensor : header.tensors) covered += tensor.bytes->size();
  if (covered != data.size()) {
    refuse("its tensors cover only ", covered, " of the ", data.size(), " bytes of data");
  }
  return header;
}

std::map<std::string, std::string> read_shard_index(std::string_view file) {
  if (file.size() > kLongestHeader) refuse("it is JSON, but too long for an index of shards");
  std::map<std::string, std::string> shards;
  walk_json("the index", file, [&](const JsonValue& value) {
    if (value.path.empty() || value.path[0] != "weight_map") return;
    if (value.kind != (value.path.size() == 1 ? Kind::Object : Kind::String)) {
      refuse("weight_map must be an object of file names");
    }
    if (value.path.size() == 1) return;
    const std::string shard(value.string);
    if (shard.empty() || shard.find('\0') != std::string::npos) {
      refuse("the shard ", quote(shard), " is not a file name");
    }
    if (!stays_in_folder(shard)) refuse("the shard ", quote(shard), " leaves the index's folder");
    shards.emplace(value.path[1], std::filesystem::path(shard).lexically_normal());
  });
  if (shards.empty()) {
    refuse("it is JSON, but no index of shards, which lists tensors under weight_map: it starts ",
           "with ", quote(file.substr(0, 80)));
  }
  return shards;
}

std::string write_safetensors_header(
    const std::vector<PlacedTensor>& tensors,
    const std::vector<std::pair<std::string, std::string>>& metadata) {
  std::unordered_set<std::string_view> seen;
  std::string strings;
  for (const auto& [key, value] : metadata) {
    if (!seen.insert(key).second) refuse("the metadata key ", quote(key), " is given twice");
    append_member(strings, key, json_string(value));
  }
  std::string members;
  if (!strings.empty()) append_member(members, std::string(kMetadataKey), "{" + strings + "}");

  seen.clear();
  for (const PlacedTensor& tensor : tensors) {
    if (tensor.name == kMetadataKey) refuse("a tensor cannot be named ", kMetadataKey);
    if (!seen.insert(tensor.name).second) refuse(quote(tensor.name), " is given twice");
    std::string sizes;
    if (std::ranges::count(kTypes, tensor.dtype, &Type::second) == 0) {
      throw DTypeError(message("save: safetensors has no type for ", quote(tensor.name),
                               ", which is ", tensor.dtype,
                               "; save its real and imag, or cast it to complex64"));
    }
    for (const int64_t size : tensor.shape) sizes += message(sizes.empty() ? "" : ",", size);
    append_member(
        members, tensor.name,
        message(R"({"dtype":")", std::ranges::find(kTypes, tensor.dtype, &Type::second)->first,
                R"(","shape":[)", sizes, R"(],"data_offsets":[)", tensor.start, ",", tensor.stop,
                "]}"));
  }

  // A cache line, so that no vector load from the first tensor crosses one.
  constexpr size_t kAlignment = 64;
  std::string header = std::string(sizeof(uint64_t), '\0') + "{" + members + "}";
  header.resize((header.size() + kAlignment - 1) / kAlignment * kAlignment, ' ');
  const uint64_t length = header.size() - sizeof length;
  if (length > kLongestHeader) {
    refuse("the header would have ", length, " bytes, over the limit of ", kLongestHeader);
  }
  std::memcpy(header.data(), &length, sizeof length);
  return header;
}

}  // namespace quorem::files
