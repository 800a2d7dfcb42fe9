#pragma once

#include <concepts>
#include <optional>

#include "quorem/tensor.h"

namespace quorem {

/// A float that an integer type cannot hold saturates, and NaN gives 0. Of the real dtypes, a
/// complex tensor casts only to bool.
inline Tensor astype(const Tensor& x, DType dtype) { return x.astype(dtype); }
/// The same bits as another dtype of their size. Neither may be bool.
Tensor bitcast(const Tensor& x, DType dtype);

Tensor negative(const Tensor& x);
Tensor positive(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
/// Ties go to even. With `decimals`, as NumPy does it: scales by a power of ten and back.
Tensor round(const Tensor& x, int decimals = 0);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor signbit(const Tensor& x);
Tensor logical_not(const Tensor& x);
Tensor bitwise_invert(const Tensor& x);
/// Replaces NaN and the infinities, the latter by default with the dtype's extremes.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

// For a real `x`, these give `x`, `x` and zeros.
Tensor real(const Tensor& x);
Tensor conj(const Tensor& x);
Tensor imag(const Tensor& x);
/// The complex numbers that have these parts, which are real.
Tensor complex(const Operand& real, const Operand& imag);
/// The angle of a complex number from the positive real axis, from -π to π.
Tensor angle(const Tensor& x);

// These give float32 for integers and bools.
Tensor reciprocal(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor atan2(const Operand& x1, const Operand& x2);
Tensor hypot(const Operand& x1, const Operand& x2);
Tensor logaddexp(const Operand& x1, const Operand& x2);
Tensor copysign(const Operand& x1, const Operand& x2);
Tensor nextafter(const Operand& x1, const Operand& x2);

// These broadcast and promote. Integers wrap, and give 0 when divided by zero.
Tensor add(const Operand& x1, const Operand& x2);
Tensor subtract(const Operand& x1, const Operand& x2);
Tensor multiply(const Operand& x1, const Operand& x2);
Tensor divide(const Operand& x1, const Operand& x2);
Tensor floor_divide(const Operand& x1, const Operand& x2);
Tensor remainder(const Operand& x1, const Operand& x2);
Tensor pow(const Operand& x1, const Operand& x2);
Tensor maximum(const Operand& x1, const Operand& x2);
Tensor minimum(const Operand& x1, const Operand& x2);
Tensor bitwise_and(const Operand& x1, const Operand& x2);
Tensor bitwise_or(const Operand& x1, const Operand& x2);
Tensor bitwise_xor(const Operand& x1, const Operand& x2);
Tensor bitwise_left_shift(const Operand& x1, const Operand& x2);
Tensor bitwise_right_shift(const Operand& x1, const Operand& x2);
Tensor logical_and(const Operand& x1, const Operand& x2);
Tensor logical_or(const Operand& x1, const Operand& x2);
Tensor logical_xor(const Operand& x1, const Operand& x2);
Tensor equal(const Operand& x1, const Operand& x2);
Tensor not_equal(const Operand& x1, const Operand& x2);
Tensor less(const Operand& x1, const Operand& x2);
Tensor less_equal(const Operand& x1, const Operand& x2);
Tensor greater(const Operand& x1, const Operand& x2);
Tensor greater_equal(const Operand& x1, const Operand& x2);
/// Whether `|x1 - x2| <= atol + rtol * |x2|`. An infinity is close only to itself.
Tensor isclose(const Operand& x1, const Operand& x2, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

Tensor where(const Tensor& condition, const Operand& x1, const Operand& x2);
Tensor clip(const Tensor& x, const std::optional<Operand>& min, const std::optional<Operand>& max);

/// `x = result`, as the last step of `x += y` and its kin. Throws unless the result has the shape
/// of `x` and a dtype of no wider a kind.
Tensor& assign_in_place(Tensor& x, const Tensor& result);

template <class Left, class Right>
concept TensorOperands = (std::same_as<Left, Tensor> && std::convertible_to<Right, Operand>) ||
                         (std::same_as<Right, Tensor> && std::convertible_to<Left, Operand>);

#define QUOREM_OPERATOR(symbol, function)                        \
  template <class Left, class Right>                             \
    requires TensorOperands<Left, Right>                         \
  Tensor operator symbol(const Left& left, const Right& right) { \
    return function(left, right);                                \
  }
#define QUOREM_ASSIGNING_OPERATOR(symbol, function)                         \
  QUOREM_OPERATOR(symbol, function)                                         \
  inline Tensor& operator symbol##=(Tensor & left, const Operand & right) { \
    return assign_in_place(left, function(left, right));                    \
  }

// As in Python, `/` is true division and `%` takes the divisor's sign.
QUOREM_ASSIGNING_OPERATOR(+, add)
QUOREM_ASSIGNING_OPERATOR(-, subtract)
QUOREM_ASSIGNING_OPERATOR(*, multiply)
QUOREM_ASSIGNING_OPERATOR(/, divide)
QUOREM_ASSIGNING_OPERATOR(%, remainder)
QUOREM_ASSIGNING_OPERATOR(&, bitwise_and)
QUOREM_ASSIGNING_OPERATOR(|, bitwise_or)
QUOREM_ASSIGNING_OPERATOR(^, bitwise_xor)
QUOREM_ASSIGNING_OPERATOR(<<, bitwise_left_shift)
QUOREM_ASSIGNING_OPERATOR(>>, bitwise_right_shift)
QUOREM_OPERATOR(==, equal)
QUOREM_OPERATOR(!=, not_equal)
QUOREM_OPERATOR(<, less)
QUOREM_OPERATOR(<=, less_equal)
QUOREM_OPERATOR(>, greater)
QUOREM_OPERATOR(>=, greater_equal)

#undef QUOREM_ASSIGNING_OPERATOR
#undef QUOREM_OPERATOR

inline Tensor operator-(const Tensor& x) { return negative(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_invert(x); }

}  // namespace quorem
