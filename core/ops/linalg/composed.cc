// The functions of quorem/linalg.h that are composed from other ops.

#include <cmath>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ops/linalg/calls.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/linalg.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::linalg {
namespace {

Tensor norm_of_matrices(const Tensor& x, const NormOrder& order) {
  if (order == NormOrder("fro")) return vector_norm(x, {-2, -1});
  if (order == NormOrder("nuc")) return sum(svdvals(x), -1);
  const double* number = std::get_if<double>(&order);
  const double size = number != nullptr ? std::abs(*number) : 0;
  if (size != 1 && size != 2 && size != HUGE_VAL) {
    throw std::invalid_argument(ops::heading({}) +
                                "a matrix's ord is 'fro', 'nuc', 1, 2, inf or the negative of one");
  }
  const Tensor sizes = size == 2 ? svdvals(x) : vector_norm(x, size == 1 ? -2 : -1, false, 1);
  return vector_norm(sizes, -1, false, std::copysign(HUGE_VAL, *number));
}

}  // namespace

Tensor matrix_norm(const Tensor& x, bool keepdims, const NormOrder& order) {
  const ops::OperationScope scope("matrix_norm");
  ops::require_matrices(x);
  const Tensor result = norm_of_matrices(x, order);
  return keepdims ? expand_dims(result, std::vector{-2, -1}) : result;
}

Tensor norm(const Tensor& x, const std::optional<NormOrder>& order, const Axes& axes,
            bool keepdims) {
  const ops::OperationScope scope("norm");
  if (!order) return vector_norm(x, axes, keepdims);
  const std::vector<int> resolved = ops::resolve_axes("norm", axes, x.shape());
  if (resolved.size() == 2) {
    const Tensor result = norm_of_matrices(moveaxis(x, resolved, {-2, -1}), *order);
    return keepdims ? expand_dims(result, resolved) : result;
  }
  const double* number = std::get_if<double>(&*order);
  if (resolved.size() == 1 && number != nullptr) return vector_norm(x, resolved, keepdims, *number);
  throw ShapeError(message(ops::heading("norm"), "this ord is for ",
                           number != nullptr ? "one axis or " : "", "two axes, not the axes ",
                           resolved, " of shape ", x.shape()));
}

Tensor matrix_power(const Tensor& x, int64_t exponent) {
  const ops::OperationScope scope("matrix_power");
  ops::require_matrices(x, true);
  if (exponent == 0) return ops::identity_like(x);
  // Rows meet columns, so their roles cannot be kept apart.
  Tensor square = exponent < 0 ? inv(x.unnamed()) : x.unnamed();
  std::optional<Tensor> product;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) product = product ? matmul(*product, square) : square;
    square = matmul(square, square);
  }
  return Tensor(product.value().node(), x.roles());
}

Tensor cross(const Tensor& x1, const Tensor& x2, int axis) {
  const ops::OperationScope scope("cross");
  const auto components = [axis](const Tensor& x) {
    if (x.shape(ops::resolve_axis("cross", axis, x.shape())) == 3) return unstack(x, axis);
    throw ShapeError(message(ops::heading("cross"), "axis ", axis, " of shape ", x.shape(),
                             " must have 3 elements"));
  };
  const std::vector<Tensor> a = components(x1);
  const std::vector<Tensor> b = components(x2);
  const auto minor = [&](int j, int k) { return (a[j] * b[k]) - (a[k] * b[j]); };
  return stack({minor(1, 2), minor(2, 0), minor(0, 1)}, axis);
}

}  // namespace quorem::linalg
