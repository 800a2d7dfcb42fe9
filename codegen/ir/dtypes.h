#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>

#include "quorem/dtype.h"

// What the compiler asks about dtypes, all answered from the table of traits in quorem/dtype.h.

namespace quorem::codegen {

/// Every dtype that a tensor may have.
inline constexpr auto kTensorDTypes = [] {
  std::array<DType, detail::kDTypeTraits.size()> dtypes{};
  std::ranges::transform(detail::kDTypeTraits, dtypes.begin(), &detail::DTypeTraits::dtype);
  return dtypes;
}();

/// Every dtype that a kernel may have. A complex number is a pair of reals by then.
inline constexpr auto kDTypes = [] {
  std::array<DType, kTensorDTypes.size() - std::ranges::count_if(kTensorDTypes, is_complex)> real{};
  std::ranges::remove_copy_if(kTensorDTypes, real.begin(), is_complex);
  return real;
}();

// Each class of dtypes names the kinds that it holds, so that a new kind starts in none of them.

constexpr bool is_half(DType dtype) { return is_floating(dtype) && itemsize(dtype) == 2; }
/// float32 or float64: the floats that processors compute with.
constexpr bool is_native_float(DType dtype) { return is_floating(dtype) && itemsize(dtype) >= 4; }
constexpr bool is_native_number(DType dtype) { return is_native_float(dtype) || is_integer(dtype); }
constexpr bool is_integer_or_bool(DType dtype) { return is_integer(dtype) || dtype == DType::Bool; }
constexpr bool is_integer_or_float(DType dtype) { return is_integer(dtype) || is_floating(dtype); }
/// A bool, an integer or a float.
constexpr bool is_real_valued(DType dtype) {
  return is_integer_or_bool(dtype) || is_floating(dtype);
}

// The IEEE 754 layout of a float dtype. The bias is also the largest exponent.

constexpr int fraction_bits(DType dtype) { return detail::traits(dtype).fraction_bits; }
constexpr int exponent_bias(DType dtype) {
  return (1 << (8 * itemsize(dtype) - fraction_bits(dtype) - 2)) - 1;
}

constexpr DType integer_of_size(int bytes, bool is_signed) {
  for (const DType dtype : kDTypes) {
    if (is_integer(dtype) && is_signed_integer(dtype) == is_signed && itemsize(dtype) == bytes) {
      return dtype;
    }
  }
  throw std::logic_error("no integer dtype has that size");
}
constexpr DType signed_integer(int bytes) { return integer_of_size(bytes, true); }
constexpr DType unsigned_integer(int bytes) { return integer_of_size(bytes, false); }

}  // namespace quorem::codegen
