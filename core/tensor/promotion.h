#pragma once

#include <string_view>

#include "quorem/tensor.h"

namespace quorem::ops {

/// The place of a dtype's kind in the order of promotion: bools, integers, floats, complex numbers.
int kind_rank(DType dtype);
/// The dtype of a number that meets no tensor.
DType default_dtype(const Scalar& scalar);
/// float32, unless `dtype` is a float or complex already.
DType floating(DType dtype);
/// float32 for the half types.
DType accumulator(DType dtype);

/// `result_type`, with the name of the op for its error.
DType promote(std::string_view operation, DType first, DType second);
DType promote(std::string_view operation, const Operand& first, const Operand& second);

/// The dtype in which two operands are combined, for a result of `dtype`. A number or an integer
/// meets a half tensor at float32, since the half type may not hold it even if it holds the result.
DType arithmetic_type(DType dtype, const Operand& first, const Operand& second);
/// The dtype in which two operands are compared. It is `arithmetic_type`, but a fraction within the
/// range of a half type is rounded to it, so that `x == 0.1` finds what was stored as 0.1.
DType comparison_type(std::string_view operation, const Operand& first, const Operand& second);

/// False for an integer that `dtype`, if an integer type, cannot hold.
bool fits(const Scalar& scalar, DType dtype);
/// A Size gives its constant part, and a Formula NaN. Throws DTypeError for a complex number.
double to_double(const Scalar& scalar);
/// Casts a tensor. A number becomes 0-d; throws DTypeError if it does not fit.
Tensor to_tensor(std::string_view operation, const Operand& operand, DType dtype,
                 const Device& device);

}  // namespace quorem::ops
