#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <variant>

#include "quorem/dtype.h"
#include "quorem/shape.h"

namespace quorem {

namespace ops {
struct Formula;
}

template <class T>
concept ComplexElement =
    std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>;

/// The C++ types that are a dtype's elements. The half types have none.
template <class T>
concept Element = (std::is_arithmetic_v<T> && sizeof(T) <= 8) || ComplexElement<T>;

template <Element T>
constexpr DType dtype_of() {
  using enum DType;
  constexpr int kSize = sizeof(T);
  if (std::same_as<T, bool>) return Bool;
  if (ComplexElement<T>) return kSize == 8 ? Complex64 : Complex128;
  if (std::floating_point<T>) return kSize == 4 ? Float32 : Float64;
  if (std::is_signed_v<T>)
    return kSize == 1 ? Int8 : kSize == 2 ? Int16 : kSize == 4 ? Int32 : Int64;
  return kSize == 1 ? UInt8 : kSize == 2 ? UInt16 : kSize == 4 ? UInt32 : UInt64;
}

/// A number with a kind but no dtype: beside a tensor of its kind or a wider one, it takes the
/// tensor's dtype. Alone, an integer is int64, a float is float32 and a complex number complex64.
class Scalar {
 public:
  /// uint64_t holds only what int64_t cannot, and Size only what is not a constant. A Formula is a
  /// float that depends on a Dim, which only Python makes.
  using Value = std::variant<bool, int64_t, uint64_t, double, Size,
                             std::shared_ptr<const ops::Formula>, std::complex<double>>;

  // NOLINTBEGIN(google-explicit-constructor)
  template <Element T>
  Scalar(T value) {
    if constexpr (std::same_as<T, bool>) {
      value_ = value;
    } else if constexpr (std::floating_point<T>) {
      value_ = static_cast<double>(value);
    } else if constexpr (ComplexElement<T>) {
      value_ = std::complex<double>(value);
    } else if (std::is_signed_v<T> || static_cast<int64_t>(value) >= 0) {
      value_ = static_cast<int64_t>(value);
    } else {
      value_ = static_cast<uint64_t>(value);
    }
  }
  Scalar(const Size& size) : value_(size.is_constant() ? Value(size.offset()) : Value(size)) {}
  // NOLINTEND(google-explicit-constructor)

  const Value& value() const { return value_; }

  // For Quorem's own layers.
  explicit Scalar(std::shared_ptr<const ops::Formula> formula) : value_(std::move(formula)) {}

 private:
  Value value_;
};

}  // namespace quorem
