#pragma once

#include <string>
#include <vector>

#include "codegen/ir/operation.h"
#include "quorem/tensor.h"

namespace quorem::ops {

/// A float that depends on a Dim, such as `1 / n`. It is a Scalar, so it takes a tensor's dtype.
struct Formula {
  /// Add, Subtract, Multiply, Divide, Power, Minimum or Maximum.
  codegen::Operation operation;
  Scalar left;
  Scalar right;
};

Scalar formula(codegen::Operation operation, const Scalar& left, const Scalar& right);

bool depends_on_dim(const Scalar& scalar);
bool is_float(const Scalar& scalar);

/// The 0-d value, computed in float64 as Python would. Only the CPU is sure to have that dtype, so
/// other devices use float32 unless `dtype` is float64.
Tensor compute(const Formula& formula, DType dtype, const Device& device);

/// In Python's syntax.
std::string to_string(const Scalar& scalar);

}  // namespace quorem::ops
