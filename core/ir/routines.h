#pragma once

#include <span>
#include <string_view>

#include "core/ir/program.h"

namespace quorem::graph {

/// What a LibraryCall computes from a matrix A, which is m by n, and perhaps a matrix B. The dtype
/// is float32, float64 or complex. Several results are blocks of one matrix, padded with zeros. If
/// A is not finite, or the routine fails on it, every element of the result is NaN.
enum class Routine : uint8_t {
  // A is square.
  Solve,           // inv(A) @ B. Fails if a pivot is zero.
  SolveLower,      // The same, for the lower triangle of A.
  SolveUpper,      // The same, for the upper triangle.
  Determinant,     // 1 by 1.
  LogDeterminant,  // The sign, beside the logarithm of the magnitude.
  Adjugate,        // det(A) * inv(A), which a singular matrix has too.
  Eigenvalues,     // A row. The dtype is complex.
  Eigenvectors,    // That row, above a column of length 1 for each.

  // A is Hermitian, and only its lower triangle is read.
  Cholesky,               // The lower factor. Fails unless A is positive definite.
  HermitianEigenvalues,   // A row, ascending.
  HermitianEigenvectors,  // That row, above an orthonormal column for each.

  // m is at least n.
  Qr,              // R, which is n by n, above Q, which is m by n.
  FullQr,          // The same, with Q m by m.
  SingularValues,  // A row, descending.
  Svd,             // That row, above Vh, which is n by n, above U, which is m by n.
  FullSvd,         // The same, with U m by m.

  /// pinv(A) @ B. A third operand, 1 by 1, has the share of the largest singular value up to which
  /// the others count as zero.
  LeastSquares,
};

std::string_view to_string(Routine routine);

/// The shape of the result, for operands of these shapes. Empty if the routine cannot take them.
Shape result_shape(Routine routine, std::span<const Shape> operands);

}  // namespace quorem::graph
