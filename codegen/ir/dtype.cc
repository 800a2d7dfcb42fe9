#include "quorem/dtype.h"

#include <array>

namespace quorem {

std::string_view to_string(DType dtype) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
       "bfloat16", "float32", "float64"});
  static_assert(kNames.size() == static_cast<size_t>(DType::Float64) + 1);
  return kNames.at(static_cast<size_t>(dtype));
}

}  // namespace quorem
