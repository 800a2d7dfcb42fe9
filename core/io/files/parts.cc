#include "core/io/files/parts.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/io/files/parsers/gguf.h"
#include "core/io/files/parsers/safetensors.h"

namespace quorem::files {
namespace {

namespace fs = std::filesystem;

Part open_part(const fs::path& path) {
  return naming_file(path, [&] {
    Part part{.path = path, .file = std::make_shared<const MappedFile>(path)};
    part.kind = recognize(part.file->bytes());
    if (part.kind == FileKind::Gguf) part.header = read_gguf(part.file->bytes());
    if (part.kind == FileKind::Safetensors) part.header = read_safetensors(part.file->bytes());
    return part;
  });
}

/// A file beside `referrer`, which needs it.
Part open_sibling(const Part& referrer, const std::string& name, FileKind kind) {
  const fs::path path = referrer.path.parent_path() / name;
  std::error_code error;
  if (!fs::is_regular_file(path, error)) {
    refuse_file(referrer.path, "its part ", quote(name), " is missing; fetch every part of the ",
                "model into one folder");
  }
  Part part = open_part(path);
  if (part.kind != kind) {
    refuse_file(path, "it is not in the format of the model that it is a part of");
  }
  return part;
}

// Shards of safetensors.

std::vector<Part> open_shards(const Part& index) {
  const std::map<std::string, std::string> shard_of =
      naming_file(index.path, [&] { return read_shard_index(index.file->bytes()); });
  std::map<std::string, std::set<std::string>> promised;
  for (const auto& [tensor, shard] : shard_of) promised[shard].insert(tensor);

  std::vector<Part> parts;
  for (auto& [shard, absent] : promised) {
    Part part = open_sibling(index, shard, FileKind::Safetensors);
    // Of a tensor that several shards hold, the index chooses one.
    std::erase_if(part.header.tensors, [&absent = absent, &shard_of](const StoredTensor& tensor) {
      return shard_of.contains(tensor.name) && !absent.contains(tensor.name);
    });
    for (const StoredTensor& tensor : part.header.tensors) absent.erase(tensor.name);
    if (!absent.empty()) {
      refuse_file(index.path, "it puts ", quote(*absent.begin()), " in ", quote(shard),
                  ", which does not hold it");
    }
    parts.push_back(std::move(part));
  }
  return parts;
}

// Splits of GGUF.

int64_t split_field(const Part& part, std::string_view key) {
  const Metadata found = part.header.find(key).value_or(Metadata{int64_t{0}});
  const auto* number = std::get_if<int64_t>(&found.value);
  if (number == nullptr || !std::in_range<uint32_t>(*number)) {
    refuse_file(part.path, key, " is not a count");
  }
  return *number;
}

/// Names count from 1, where `split.no` counts from 0.
std::string split_suffix(int64_t number, int64_t count) {
  return absl::StrCat("-", absl::Dec(number + 1, absl::kZeroPad5), "-of-",
                      absl::Dec(count, absl::kZeroPad5), ".gguf");
}

std::vector<Part> open_splits(Part given) {
  const int64_t count = split_field(given, "split.count");
  std::vector<Part> parts;
  if (count <= 1) {
    parts.push_back(std::move(given));
    return parts;
  }
  const std::string name = given.path.filename();
  const std::string suffix = split_suffix(split_field(given, "split.no"), count);
  if (!name.ends_with(suffix)) {
    refuse_file(given.path, "it is one of ", count, " parts, and its name must end in ", suffix,
                " for the others to be found");
  }
  const std::string stem = name.substr(0, name.size() - suffix.size());
  const int64_t expected = split_field(given, "split.tensors.count");
  int64_t tensors = 0;
  for (int64_t number = 0; number < count; ++number) {
    Part part = open_sibling(given, stem + split_suffix(number, count), FileKind::Gguf);
    if (split_field(part, "split.no") != number || split_field(part, "split.count") != count) {
      refuse_file(part.path, "its split.no and split.count do not agree with its name");
    }
    tensors += std::ssize(part.header.tensors);
    parts.push_back(std::move(part));
  }
  if (tensors != expected) {
    refuse_file(given.path, "its parts hold ", tensors, " tensors, but split.tensors.count is ",
                expected, "; they may be parts of different models");
  }
  return parts;
}

// Folders.

bool is_later_split(std::string_view name) {
  const size_t length = split_suffix(0, 1).size();
  if (name.size() < length || !name.ends_with(".gguf")) return false;
  const std::string_view suffix = name.substr(name.size() - length);
  return suffix[0] == '-' && suffix.substr(6, 4) == "-of-" && !suffix.starts_with("-00001");
}

fs::path choose_in_folder(const fs::path& folder) {
  for (const char* usual : {"model.safetensors", "model.safetensors.index.json"}) {
    if (fs::exists(fs::symlink_status(folder / usual))) return folder / usual;
  }
  std::set<std::string> indices;
  std::set<std::string> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    const std::string lower = absl::AsciiStrToLower(name);
    if (name.starts_with('.') || is_later_split(name)) continue;
    if (lower.ends_with(".safetensors.index.json")) indices.insert(name);
    if (lower.ends_with(".safetensors") || lower.ends_with(".gguf")) models.insert(name);
  }
  const std::set<std::string>& candidates = indices.empty() ? models : indices;
  if (candidates.empty()) {
    refuse_file(folder, "the folder has no .safetensors file, index of shards, or .gguf file ",
                "that is whole or the first of its parts");
  }
  if (candidates.size() > 1) {
    refuse_file(folder, "the folder has several models, or shards without their index; give the ",
                "path of one of ", printable(absl::StrJoin(candidates, ", ")));
  }
  return folder / *candidates.begin();
}

}  // namespace

std::vector<Part> open_parts(const fs::path& path) {
  std::error_code error;
  Part part = open_part(fs::is_directory(path, error) ? choose_in_folder(path) : path);
  if (part.kind == FileKind::ShardIndex) return open_shards(part);
  if (part.kind == FileKind::Gguf) return open_splits(std::move(part));
  return {std::move(part)};
}

}  // namespace quorem::files
