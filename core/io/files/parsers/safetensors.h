#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/io/files/parsers/header.h"

namespace quorem::files {

Header read_safetensors(std::string_view file);

/// The shard of each tensor, as a relative path with no `..`.
std::map<std::string, std::string> read_shard_index(std::string_view file);

struct PlacedTensor {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;
  /// In the data section.
  int64_t start = 0;
  int64_t stop = 0;
};

/// All that comes before the data section, padded so that the data is aligned.
std::string write_safetensors_header(
    const std::vector<PlacedTensor>& tensors,
    const std::vector<std::pair<std::string, std::string>>& metadata);

}  // namespace quorem::files
