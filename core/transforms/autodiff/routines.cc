// The VJP of each routine of LAPACK. They follow Giles, "Collected matrix derivative results", and
// for complex factorisations Wan and Zhang, "Automatic differentiation for complex valued SVD".

#include "core/ir/routines.h"

#include "core/ir/sizes.h"
#include "core/ops/linalg/calls.h"
#include "core/tensor/primitives.h"
#include "core/tensor/tape.h"
#include "core/transforms/autodiff/rules.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/linear_algebra.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem::gradients {
namespace {

using graph::Routine;
using ops::adjoint;
using ops::block_of;
using primitives::call;

Tensor on_diagonal(const Tensor& square) {
  return eye(square.shape(-1), square.shape(-1), 0, DType::Bool, square.device());
}

/// The Hermitian matrix that has this lower triangle.
Tensor mirrored(const Tensor& x) {
  return where(on_diagonal(x), real(x), tril(x) + adjoint(tril(x)));
}

Tensor inverse_adjoint(const Tensor& a) {
  return call(Routine::Solve, {adjoint(a), ops::identity_like(a)});
}

/// Whether each column has a cotangent, as a row. One that is being differentiated counts as having
/// one, since it may only happen to be zero.
Tensor has_cotangent(const Tensor& g) {
  const Tensor found = any(g != 0, -2, true);
  return is_recorded(g) ? ones_like(found) : found;
}

/// `1 / (values[j] - values[i])` off the diagonal, for a row of values. Where two are equal their
/// vectors have no derivative, which shows only if one of those is `used`.
Tensor inverse_gaps(const Tensor& values, const Tensor& used) {
  const Tensor gaps = values - matrix_transpose(values);
  const Tensor is_idle = on_diagonal(gaps) | ((gaps == 0) & ~(used | matrix_transpose(used)));
  return where(is_idle, 0, 1 / where(is_idle, 1, gaps));
}

/// The cotangent of the first `n` columns of a unitary `q`. The rest are any basis of their
/// complement, so they are taken to turn no more than they must.
Tensor of_leading_columns(const Tensor& q, const Tensor& g, const Size& n) {
  const auto leading = [&](const Tensor& x) { return primitives::narrow(x, x.ndim() - 1, 0, n); };
  const auto rest = [&](const Tensor& x) {
    return primitives::narrow(x, x.ndim() - 1, n, x.shape(-1));
  };
  if (graph::provably_equal(q.shape(-1), n)) return g;
  return leading(g) - matmul(rest(q), matmul(adjoint(rest(g)), leading(q)));
}

Tensor through_solve(Routine routine, const Application& at, const Tensor& g) {
  const Routine opposite = routine == Routine::SolveLower   ? Routine::SolveUpper
                           : routine == Routine::SolveUpper ? Routine::SolveLower
                                                            : routine;
  Tensor of_b = call(opposite, {adjoint(at.operands[0]), g});
  if (at.wanted == 1) return of_b;
  const Tensor of_a = -matmul(of_b, adjoint(at.result));
  return routine == Routine::Solve        ? of_a
         : routine == Routine::SolveLower ? tril(of_a)
                                          : triu(of_a);
}

/// Golub and Pereyra's derivative of the pseudoinverse, at a constant rank.
Tensor through_least_squares(const Application& at, const Tensor& g) {
  const Tensor& a = at.operands[0];
  const Tensor& x = at.result;
  const auto solve = [&](const Tensor& matrix, const Tensor& right) {
    return call(Routine::LeastSquares, {matrix, right, at.operands[2]});
  };
  Tensor of_b = solve(adjoint(a), g);
  if (at.wanted == 1) return of_b;
  return matmul(at.operands[1] - matmul(a, x), adjoint(solve(a, of_b))) +
         matmul(solve(adjoint(a), x), adjoint(g - matmul(adjoint(a), of_b))) -
         matmul(of_b, adjoint(x));
}

Tensor through_log_determinant(const Application& at, const Tensor& g) {
  const auto column = [](const Tensor& x, int k) {
    return primitives::narrow(x, x.ndim() - 1, k, k + 1);
  };
  Tensor weight = real(column(g, 1));
  if (is_complex(g.dtype()))
    weight = complex(weight, imag(conj(column(at.result, 0)) * column(g, 0)));
  return weight * inverse_adjoint(at.operand());
}

Tensor through_adjugate(const Application& at, const Tensor& g) {
  const Tensor inverse = inverse_adjoint(at.operand());
  return (sum(conj(at.result) * g, {-2, -1}, true) * inverse) -
         matmul(matmul(adjoint(at.result), g), inverse);
}

Tensor through_cholesky(const Tensor& factor, const Tensor& g) {
  const Tensor upper = adjoint(factor);
  const Tensor half = call(Routine::SolveUpper, {upper, mirrored(matmul(upper, tril(g))) * 0.5});
  return call(Routine::SolveUpper, {upper, adjoint(half)});
}

Tensor through_eigen(Routine routine, const Application& at, const Tensor& g) {
  const bool is_hermitian =
      routine == Routine::HermitianEigenvalues || routine == Routine::HermitianEigenvectors;
  const Routine whole = is_hermitian ? Routine::HermitianEigenvectors : Routine::Eigenvectors;
  const Tensor found = routine == whole ? at.result : call(whole, {at.operand()});
  const Size& n = found.shape(-1);
  const Tensor v = block_of(found, 1, n, n);
  const Tensor of_values = block_of(g, 0, 1, n);
  Tensor middle = where(on_diagonal(v), is_hermitian ? real(of_values) : of_values, 0);
  if (routine == whole) {
    const Tensor of_v = block_of(g, 1, n, n);
    Tensor turns = matmul(adjoint(v), of_v);
    // Each vector keeps its length.
    if (!is_hermitian) {
      turns = turns - (matmul(adjoint(v), v) * real(sum(conj(v) * of_v, -2, true)));
    }
    middle = middle + (turns * conj(inverse_gaps(block_of(found, 0, 1, n), has_cotangent(of_v))));
  }
  if (!is_hermitian) return call(Routine::Solve, {adjoint(v), matmul(middle, adjoint(v))});
  return matmul(matmul(v, (middle + adjoint(middle)) * 0.5), adjoint(v));
}

Tensor through_qr(const Application& at, const Tensor& g) {
  const Size& m = at.operand().shape(-2);
  const Size& n = at.operand().shape(-1);
  const Tensor r = block_of(at.result, 0, n, n);
  const Tensor q = block_of(at.result, n, m, n);
  const Tensor of_q =
      of_leading_columns(block_of(at.result, n, m, g.shape(-1)), block_of(g, n, m, g.shape(-1)), n);
  const Tensor turns = matmul(r, adjoint(block_of(g, 0, n, n))) - matmul(adjoint(of_q), q);
  return adjoint(call(Routine::SolveUpper, {r, adjoint(of_q + matmul(q, mirrored(turns)))}));
}

Tensor through_svd(Routine routine, const Application& at, const Tensor& g) {
  const Size& m = at.operand().shape(-2);
  const Size& n = at.operand().shape(-1);
  const bool has_vectors = routine != Routine::SingularValues;
  const Tensor found = has_vectors ? at.result : call(Routine::Svd, {at.operand()});
  const Tensor vh = block_of(found, 1, n, n);
  const Tensor u = block_of(found, n + 1, m, n);
  const Tensor of_s = real(block_of(g, 0, 1, n));
  if (!has_vectors) return matmul(u * of_s, vh);

  const Tensor s = real(block_of(found, 0, 1, n));
  const Tensor of_v = adjoint(block_of(g, 1, n, n));
  const Tensor of_u = of_leading_columns(block_of(found, n + 1, m, g.shape(-1)),
                                         block_of(g, n + 1, m, g.shape(-1)), n);
  const Tensor within = matmul(adjoint(u), of_u);
  const Tensor u_turns = within - adjoint(within);
  const Tensor v_turns = matmul(vh, of_v) - adjoint(matmul(vh, of_v));
  const Tensor is_idle = (s == 0) & ~has_cotangent(of_u);
  const Tensor inverse_s = 1 / where(is_idle, 1, s);
  // The phase of a complex pair of vectors is arbitrary, so a cotangent must not depend on it.
  const Tensor diagonal = is_complex(g.dtype()) ? of_s + (u_turns * inverse_s * 0.5) : of_s;
  const Tensor gaps = inverse_gaps(s * s, has_cotangent(of_u) | has_cotangent(of_v));
  Tensor left = matmul(u, where(on_diagonal(vh), diagonal,
                                ((u_turns * s) + (matrix_transpose(s) * v_turns)) * gaps));
  if (!graph::provably_equal(m, n)) left = left + ((of_u - matmul(u, within)) * inverse_s);
  return matmul(left, vh);
}

}  // namespace

std::optional<Tensor> through_routine(Routine routine, const Application& at,
                                      const Tensor& cotangent) {
  using enum Routine;
  switch (routine) {
    case Solve:
    case SolveLower:
    case SolveUpper:
      return through_solve(routine, at, cotangent);
    case Determinant:
      return cotangent * adjoint(call(Adjugate, {at.operand()}));
    case LogDeterminant:
      return through_log_determinant(at, cotangent);
    case Adjugate:
      return through_adjugate(at, cotangent);
    case Eigenvalues:
    case Eigenvectors:
    case HermitianEigenvalues:
    case HermitianEigenvectors:
      return through_eigen(routine, at, cotangent);
    case Cholesky:
      return through_cholesky(at.result, cotangent);
    case Qr:
    case FullQr:
      return through_qr(at, cotangent);
    case SingularValues:
    case Svd:
    case FullSvd:
      return through_svd(routine, at, cotangent);
    case LeastSquares:
      break;
  }
  return at.wanted < 2 ? std::optional(through_least_squares(at, cotangent)) : std::nullopt;
}

}  // namespace quorem::gradients
