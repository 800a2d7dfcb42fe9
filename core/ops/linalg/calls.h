#pragma once

#include <vector>

#include "core/ir/routines.h"
#include "quorem/tensor.h"

// What the ops and the transforms of library calls share. Matrices are in the last two axes.

namespace quorem::ops {

/// The conjugate transpose.
Tensor adjoint(const Tensor& x);
/// The identity, in the shape of a square matrix.
Tensor identity_like(const Tensor& x);
/// The first `columns` of `rows` rows from `first` on.
Tensor block_of(const Tensor& x, const Size& first, const Size& rows, const Size& columns);

/// A routine that solves for the columns of its second operand, which has more leading axes than
/// the rest. All those columns go side by side, so that each matrix is factorised once.
Tensor call_on_shared_matrix(graph::Routine routine, std::vector<Tensor> operands);

/// Throws ShapeError unless `x` has two axes or more, and if `is_square` the last two are equal.
void require_matrices(const Tensor& x, bool is_square = false);

}  // namespace quorem::ops
