#pragma once

#include <array>
#include <cstddef>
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
  Complex64,
  Complex128,
};

namespace detail {

enum class DTypeKind : uint8_t { Bool, SignedInteger, UnsignedInteger, RealFloat, ComplexFloat };

struct DTypeTraits {
  DType dtype;
  std::string_view name;
  DTypeKind kind;
  int bytes;
  /// The bits of a float's significand that are stored: all but the leading one.
  int fraction_bits = 0;
};

/// Indexed by DType. Every property of a dtype comes from its row, and none from its number.
inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    {DType::Bool, "bool", DTypeKind::Bool, 1},
    {DType::Int8, "int8", DTypeKind::SignedInteger, 1},
    {DType::Int16, "int16", DTypeKind::SignedInteger, 2},
    {DType::Int32, "int32", DTypeKind::SignedInteger, 4},
    {DType::Int64, "int64", DTypeKind::SignedInteger, 8},
    {DType::UInt8, "uint8", DTypeKind::UnsignedInteger, 1},
    {DType::UInt16, "uint16", DTypeKind::UnsignedInteger, 2},
    {DType::UInt32, "uint32", DTypeKind::UnsignedInteger, 4},
    {DType::UInt64, "uint64", DTypeKind::UnsignedInteger, 8},
    {DType::Float16, "float16", DTypeKind::RealFloat, 2, 10},
    {DType::BFloat16, "bfloat16", DTypeKind::RealFloat, 2, 7},
    {DType::Float32, "float32", DTypeKind::RealFloat, 4, 23},
    {DType::Float64, "float64", DTypeKind::RealFloat, 8, 52},
    {DType::Complex64, "complex64", DTypeKind::ComplexFloat, 8, 23},
    {DType::Complex128, "complex128", DTypeKind::ComplexFloat, 16, 52},
});

constexpr const DTypeTraits& traits(DType dtype) {
  return kDTypeTraits.at(static_cast<size_t>(dtype));
}

}  // namespace detail

/// Bytes in one element.
constexpr int itemsize(DType dtype) { return detail::traits(dtype).bytes; }

/// Whether it is a real float. A complex dtype is not one.
constexpr bool is_floating(DType dtype) {
  return detail::traits(dtype).kind == detail::DTypeKind::RealFloat;
}
constexpr bool is_complex(DType dtype) {
  return detail::traits(dtype).kind == detail::DTypeKind::ComplexFloat;
}
/// Whether it is a float or a complex dtype, which are those that have derivatives.
constexpr bool is_inexact(DType dtype) { return is_floating(dtype) || is_complex(dtype); }
constexpr bool is_signed_integer(DType dtype) {
  return detail::traits(dtype).kind == detail::DTypeKind::SignedInteger;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return detail::traits(dtype).kind == detail::DTypeKind::UnsignedInteger;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

/// The dtype of a complex number's two parts. Any other dtype is its own.
constexpr DType real_dtype(DType dtype) {
  if (!is_complex(dtype)) return dtype;
  return dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}

/// complex128 for float64 and for itself, and otherwise complex64.
constexpr DType complex_dtype(DType dtype) {
  return real_dtype(dtype) == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

/// NumPy's name: `float32`.
std::string_view to_string(DType dtype);

}  // namespace quorem
