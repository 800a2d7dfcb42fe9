#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "quorem/tensor.h"

/// Functions of the matrices in the last two axes. The others are a batch, and broadcast.
///
/// Factorisations call LAPACK, on the CPU alone. Integers and bools give float32. A matrix that is
/// not finite, or that the function cannot take, gives NaN in all of its results.
namespace quorem::linalg {

/// The `X` of `x1 @ X == x2`, which is a vector if it has one axis. NaN if a pivot is zero.
Tensor solve(const Tensor& x1, const Tensor& x2);
/// The same, reading only one triangle of `x1`.
Tensor solve_triangular(const Tensor& x1, const Tensor& x2, bool upper);
Tensor inv(const Tensor& x);
Tensor det(const Tensor& x);

struct SignedLogarithm {
  Tensor sign;
  Tensor logabsdet;
};
/// For a singular matrix, 0 and negative infinity.
SignedLogarithm slogdet(const Tensor& x);

/// The lower factor of a Hermitian matrix, or the upper, from that triangle alone. NaN unless the
/// matrix is positive definite.
Tensor cholesky(const Tensor& x, bool upper = false);

struct Qr {
  Tensor q;
  Tensor r;
};
/// `q` is square if `complete`, and else has no more columns than `x`.
Qr qr(const Tensor& x, bool complete = false);

struct Eigen {
  Tensor eigenvalues;
  /// A column of length 1 for each.
  Tensor eigenvectors;
};
/// These two take a Hermitian matrix from its lower triangle. The eigenvalues are real and ascend.
Eigen eigh(const Tensor& x);
Tensor eigvalsh(const Tensor& x);
/// These two give complex results, in no order.
Eigen eig(const Tensor& x);
Tensor eigvals(const Tensor& x);

struct Svd {
  Tensor u;
  /// They descend.
  Tensor s;
  Tensor vh;
};
Svd svd(const Tensor& x, bool full_matrices = true);
Tensor svdvals(const Tensor& x);

// In these three a singular value up to `rtol` times the largest counts as zero. By default that is
// the dtype's `eps` times the longer side. A tensor gives one for each matrix.

Tensor matrix_rank(const Tensor& x, const std::optional<Operand>& rtol = {});
Tensor pinv(const Tensor& x, const std::optional<Operand>& rtol = {});

struct LeastSquares {
  Tensor solution;
  /// For each column, the sum of the squares of what is left, whatever the rank.
  Tensor residuals;
  Tensor rank;
  Tensor singular_values;
};
/// Of the `X` that bring `x1 @ X` nearest to `x2`, the shortest.
LeastSquares lstsq(const Tensor& x1, const Tensor& x2, const std::optional<Operand>& rtol = {});

/// A number, `fro` or `nuc`.
using NormOrder = std::variant<double, std::string>;
/// The numbers are 1 for columns, infinity for rows and 2 for singular values: the largest, or if
/// negative the least.
Tensor matrix_norm(const Tensor& x, bool keepdims = false, const NormOrder& order = "fro");
/// NumPy's: `vector_norm` over one axis, and `matrix_norm` over two. With neither order nor axes,
/// the length of all the elements.
Tensor norm(const Tensor& x, const std::optional<NormOrder>& order = {}, const Axes& axes = {},
            bool keepdims = false);

/// A negative power is one of the inverse.
Tensor matrix_power(const Tensor& x, int64_t exponent);
/// Of vectors of three elements along `axis`.
Tensor cross(const Tensor& x1, const Tensor& x2, int axis = -1);

}  // namespace quorem::linalg
