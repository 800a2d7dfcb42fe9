// The functions of quorem/linalg.h that call LAPACK.

#include <optional>
#include <utility>

#include "backends/device.h"
#include "core/ir/lapack/library.h"
#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/ops/linalg/calls.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/tape.h"
#include "quorem/creation.h"
#include "quorem/dtype_functions.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/linalg.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem::linalg {
namespace {

using graph::Routine;
using ops::adjoint;
using ops::block_of;
using primitives::call;

/// Checks the matrices of one op, and names it in errors for as long as this lives.
class Matrices {
 public:
  Matrices(std::string_view name, const Tensor& x, bool is_square = false,
           std::optional<DType> beside = {})
      : scope_(name),
        dtype_(ops::floating(ops::promote(name, x.dtype(), beside.value_or(x.dtype())))),
        values_(x.astype(ops::accumulator(dtype_))) {
    ops::require_matrices(x, is_square);
    if (x.node()->device().target().is_gpu()) {
      throw DeviceError(message(ops::heading(name), "calls LAPACK, which cannot run on ",
                                x.device().name(), "; move the tensor with to_device('cpu')"));
    }
    lapack::load();
  }

  /// In a dtype that LAPACK has.
  const Tensor& values() const { return values_; }
  const Size& rows() const { return values_.shape(-2); }
  const Size& columns() const { return values_.shape(-1); }

  bool is_wide() const {
    if (graph::provably_at_most(columns(), rows())) return false;
    if (graph::provably_at_most(rows(), columns())) return true;
    throw ShapeError(message(ops::heading({}), "which side of shape ", values_.shape(),
                             " is the longer depends on a Dim; give it tighter bounds"));
  }
  Tensor tall() const { return is_wide() ? adjoint(values_) : values_; }

  /// Results, in the dtype that the user gave or in that of its parts.
  Tensor finish(const Tensor& result) const { return result.astype(dtype_); }
  Tensor finish_real(const Tensor& result) const { return real(result).astype(real_dtype(dtype_)); }

  /// The share of the largest singular value that counts as zero, with the batch's shape.
  Tensor tolerance(const std::optional<Operand>& rtol) const {
    const DType dtype = real_dtype(values_.dtype());
    const Operand given = rtol ? *rtol : Operand(Scalar(is_wide() ? columns() : rows()));
    const Tensor share = gradients::detached(ops::to_tensor({}, given, dtype, values_.device()));
    ops::common_device({}, std::vector{values_, share});
    // As in LAPACK, a negative share stands for the precision itself.
    const double eps = finfo(dtype).eps;
    return ops::checked_broadcast({}, rtol ? where(share < 0, eps, share).unnamed() : share * eps,
                                  Shape(values_.shape().begin(), values_.shape().end() - 2));
  }

 private:
  ops::OperationScope scope_;
  DType dtype_;
  Tensor values_;
};

/// The first row of a result, cut to `count` elements.
Tensor first_row(const Tensor& x, const Size& count) {
  return squeeze(block_of(x, 0, 1, count), -2);
}

Tensor element_of(const Tensor& x, int column) {
  return squeeze(primitives::narrow(x, x.ndim() - 1, column, column + 1), {-2, -1});
}

/// Runs a routine that solves for the columns of `b`, with the batches broadcast. `tolerance` has
/// the shape of the batch of `a`.
Tensor solve_columns(Routine routine, const Tensor& a, const Tensor& b,
                     const std::optional<Tensor>& tolerance = {}) {
  if (b.ndim() == 1) return squeeze(solve_columns(routine, a, expand_dims(b, 1), tolerance), -1);
  if (b.ndim() == 0 || !graph::provably_equal(a.shape(-2), b.shape(-2))) {
    throw ShapeError(message(ops::heading({}), "shapes ", a.shape(), " and ", b.shape(),
                             " do not fit; the second needs a row for each of the ", a.shape(-2),
                             " equations, or as a vector an element"));
  }
  ops::common_device({}, std::vector{a, b});
  const Shape batch = ops::broadcast_shapes({}, a.shape(), b.shape(), 2);
  const auto spread = [&](const Tensor& x, ptrdiff_t axes) {
    Shape shape(batch.end() - axes, batch.end());
    shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
    ops::check_shape({}, shape);
    return primitives::broadcast(x, shape);
  };
  std::vector operands = {spread(a, a.ndim() - 2), spread(b.astype(a.dtype()), std::ssize(batch))};
  if (tolerance) {
    const Tensor shares = expand_dims(*tolerance, std::vector{-2, -1});
    operands.push_back(spread(shares.astype(a.dtype()), a.ndim() - 2));
  }
  return b.ndim() > a.ndim() ? ops::call_on_shared_matrix(routine, std::move(operands))
                             : call(routine, operands);
}

Tensor singular_values(const Matrices& a) {
  const Tensor found = call(Routine::SingularValues, {a.tall()});
  return real(first_row(found, found.shape(-1)));
}

/// A matrix that is not finite has NaN for its singular values, and so rank 0.
Tensor rank_of(const Tensor& values, const Tensor& tolerance) {
  const Tensor largest =
      primitives::reduce(codegen::Operation::Maximum, values, {values.ndim() - 1});
  return count_nonzero(values > largest * expand_dims(tolerance, -1), -1);
}

}  // namespace

Tensor solve(const Tensor& x1, const Tensor& x2) {
  const Matrices a("solve", x1, true, x2.dtype());
  return a.finish(solve_columns(Routine::Solve, a.values(), x2));
}

Tensor solve_triangular(const Tensor& x1, const Tensor& x2, bool upper) {
  const Matrices a("solve_triangular", x1, true, x2.dtype());
  return a.finish(solve_columns(upper ? Routine::SolveUpper : Routine::SolveLower, a.values(), x2));
}

Tensor inv(const Tensor& x) {
  const Matrices a("inv", x, true);
  return a.finish(call(Routine::Solve, {a.values(), ops::identity_like(a.values())}));
}

Tensor det(const Tensor& x) {
  const Matrices a("det", x, true);
  return a.finish(element_of(call(Routine::Determinant, {a.values()}), 0));
}

SignedLogarithm slogdet(const Tensor& x) {
  const Matrices a("slogdet", x, true);
  const Tensor found = call(Routine::LogDeterminant, {a.values()});
  return {a.finish(element_of(found, 0)), a.finish_real(element_of(found, 1))};
}

Tensor cholesky(const Tensor& x, bool upper) {
  const Matrices a("cholesky", x, true);
  const Tensor factor = call(Routine::Cholesky, {upper ? adjoint(a.values()) : a.values()});
  return a.finish(upper ? adjoint(factor) : factor);
}

Qr qr(const Tensor& x, bool complete) {
  const Matrices a("qr", x);
  const Size& m = a.rows();
  const Size& n = a.columns();
  if (a.is_wide()) {
    // The first columns decide the reflections.
    const auto [q, r] = qr(block_of(a.values(), 0, m, m));
    const Tensor rest = primitives::narrow(a.values(), x.ndim() - 1, m, n).unnamed();
    return {a.finish(q), a.finish(concat({r, matmul(adjoint(q), rest)}, -1))};
  }
  const Tensor found = call(complete ? Routine::FullQr : Routine::Qr, {a.values()});
  SizePairs below(x.ndim());
  below.end()[-2].second = found.shape(-1) - n;
  return {a.finish(block_of(found, n, m, found.shape(-1))),
          a.finish(block_of(found, 0, n, n).pad(below))};
}

Eigen eigh(const Tensor& x) {
  const Matrices a("eigh", x, true);
  const Tensor found = call(Routine::HermitianEigenvectors, {a.values()});
  return {a.finish_real(first_row(found, a.rows())),
          a.finish(block_of(found, 1, a.rows(), a.rows()))};
}

Tensor eigvalsh(const Tensor& x) {
  const Matrices a("eigvalsh", x, true);
  return a.finish_real(first_row(call(Routine::HermitianEigenvalues, {a.values()}), a.rows()));
}

Eigen eig(const Tensor& x) {
  const Matrices a("eig", x, true, DType::Complex64);
  const Tensor found = call(Routine::Eigenvectors, {a.values()});
  return {first_row(found, a.rows()), block_of(found, 1, a.rows(), a.rows())};
}

Tensor eigvals(const Tensor& x) {
  const Matrices a("eigvals", x, true, DType::Complex64);
  return first_row(call(Routine::Eigenvalues, {a.values()}), a.rows());
}

Svd svd(const Tensor& x, bool full_matrices) {
  const Matrices a("svd", x);
  const Tensor tall = a.tall();
  const Size& n = tall.shape(-1);
  const Tensor found = call(full_matrices ? Routine::FullSvd : Routine::Svd, {tall});
  const Tensor u = a.finish(block_of(found, n + 1, tall.shape(-2), found.shape(-1)));
  const Tensor s = a.finish_real(first_row(found, n));
  const Tensor vh = a.finish(block_of(found, 1, n, n));
  return a.is_wide() ? Svd{adjoint(vh), s, adjoint(u)} : Svd{u, s, vh};
}

Tensor svdvals(const Tensor& x) {
  const Matrices a("svdvals", x);
  return a.finish_real(singular_values(a));
}

Tensor matrix_rank(const Tensor& x, const std::optional<Operand>& rtol) {
  const Matrices a("matrix_rank", x);
  return rank_of(gradients::detached(singular_values(a)), a.tolerance(rtol));
}

// The pseudoinverse solves for the identity, which is smaller beside the wide form.
Tensor pinv(const Tensor& x, const std::optional<Operand>& rtol) {
  const Matrices a("pinv", x);
  const Tensor wide = a.is_wide() ? a.values() : adjoint(a.values());
  const Tensor identity = eye(wide.shape(-2), wide.shape(-2), 0, wide.dtype(), x.device());
  const Tensor found = solve_columns(Routine::LeastSquares, wide, identity, a.tolerance(rtol));
  return a.finish(a.is_wide() ? found : adjoint(found));
}

LeastSquares lstsq(const Tensor& x1, const Tensor& x2, const std::optional<Operand>& rtol) {
  const Matrices a("lstsq", x1, false, x2.dtype());
  const Tensor tolerance = a.tolerance(rtol);
  const Tensor solution = solve_columns(Routine::LeastSquares, a.values(), x2, tolerance);
  const Tensor left = x2.ndim() == 1
                          ? expand_dims(x2, -1) - matmul(a.values(), expand_dims(solution, -1))
                          : x2 - matmul(a.values(), solution);
  const Tensor values = singular_values(a);
  return {a.finish(solution), a.finish_real(sum(left * conj(left), -2)), rank_of(values, tolerance),
          a.finish_real(values)};
}

}  // namespace quorem::linalg
