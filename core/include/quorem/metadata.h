#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace quorem {

/// One value of a model file's metadata. An integer is an `int64_t` whenever it fits one, whatever
/// its width in the file.
struct Metadata {
  using List = std::vector<Metadata>;
  std::variant<bool, int64_t, uint64_t, double, std::string, List> value;
};

}  // namespace quorem
