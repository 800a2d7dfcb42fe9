#pragma once

#include <cstdint>
#include <string_view>

namespace quorem {

enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  UInt16,
  UInt32,
  UInt64,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// Bytes in one element.
constexpr int itemsize(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::Int8:
    case DType::UInt8:
      return 1;
    case DType::Int16:
    case DType::UInt16:
    case DType::Float16:
    case DType::BFloat16:
      return 2;
    case DType::Int32:
    case DType::UInt32:
    case DType::Float32:
      return 4;
    default:
      return 8;
  }
}

constexpr bool is_floating(DType dtype) { return dtype >= DType::Float16; }
constexpr bool is_signed_integer(DType dtype) {
  return dtype >= DType::Int8 && dtype <= DType::Int64;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return dtype >= DType::UInt8 && dtype <= DType::UInt64;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// NumPy's name: `float32`.
std::string_view to_string(DType dtype);

}  // namespace quorem
