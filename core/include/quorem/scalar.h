#pragma once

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

/// The C++ types that are a dtype's elements. The half types have none.
template <class T>
concept Element = std::is_arithmetic_v<T> && sizeof(T) <= 8;

template <Element T>
constexpr DType dtype_of() {
  using enum DType;
  constexpr int kSize = sizeof(T);
  if (std::same_as<T, bool>) return Bool;
  if (std::floating_point<T>) return kSize == 4 ? Float32 : Float64;
  if (std::is_signed_v<T>)
    return kSize == 1 ? Int8 : kSize == 2 ? Int16 : kSize == 4 ? Int32 : Int64;
  return kSize == 1 ? UInt8 : kSize == 2 ? UInt16 : kSize == 4 ? UInt32 : UInt64;
}

/// A number with a kind but no dtype: beside a tensor of its kind or a wider one, it takes the
/// tensor's dtype. Alone, an integer is int64 and a float is float32.
class Scalar {
 public:
  /// uint64_t holds only what int64_t cannot, and Size only what is not a constant. The last is a
  /// float that depends on a Dim, which only Python makes.
  using Value =
      std::variant<bool, int64_t, uint64_t, double, Size, std::shared_ptr<const ops::Formula>>;

  // NOLINTBEGIN(google-explicit-constructor)
  template <Element T>
  Scalar(T value) {
    if constexpr (std::same_as<T, bool>) {
      value_ = value;
    } else if constexpr (std::floating_point<T>) {
      value_ = static_cast<double>(value);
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
