#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "quorem/tensor.h"

namespace quorem {

// Products promote and accumulate as `matmul` does.

/// NumPy's: `einsum("bij,bjk->bik", {a, b})`. A letter may repeat within an operand, for a
/// diagonal, and `...` stands for axes that broadcast. With no `->`, the result has the letters
/// that occur once, in alphabetical order. Operands are multiplied two at a time, in an order
/// chosen to take little work.
Tensor einsum(std::string_view subscripts, const std::vector<Tensor>& operands);

/// Sums over the pairs of axes given. The result has the other axes of `x1`, then those of `x2`.
Tensor tensordot(const Tensor& x1, const Tensor& x2, const std::vector<int>& axes1,
                 const std::vector<int>& axes2);
/// Sums over the last `count` axes of `x1` and the first of `x2`.
Tensor tensordot(const Tensor& x1, const Tensor& x2, int count = 2);
/// Sums `conj(x1) * x2` over one axis, and broadcasts the others.
Tensor vecdot(const Tensor& x1, const Tensor& x2, int axis = -1);
/// Sums over the last axis of `x1` and the last but one of `x2`, or its only one.
Tensor dot(const Tensor& x1, const Tensor& x2);
/// Flattens both first.
Tensor outer(const Tensor& x1, const Tensor& x2);
/// A block of `x2`, scaled, for each element of `x1`.
Tensor kron(const Tensor& x1, const Tensor& x2);

/// A view. Drops the two axes, and appends one for the elements `[i, i + offset]`.
Tensor diagonal(const Tensor& x, int64_t offset = 0, int axis1 = 0, int axis2 = 1);
/// The `k`th diagonal of a matrix, or the matrix that has a vector there and zeros elsewhere.
Tensor diag(const Tensor& x, int64_t k = 0);
/// The sum of `diagonal`.
Tensor trace(const Tensor& x, int64_t offset = 0, int axis1 = 0, int axis2 = 1);

}  // namespace quorem
