#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/checks.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "core/tensor/roles/propagation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem {

Tensor matmul(const Tensor& x1, const Tensor& x2) {
  const auto refuse = [&](const std::string& reason) {
    return ShapeError(
        message("matmul: shapes ", x1.shape(), " and ", x2.shape(), reason, roles::note({x1, x2})));
  };
  if (x1.ndim() == 0 || x2.ndim() == 0) {
    throw refuse(" must each have an axis; use multiply to scale");
  }
  ops::common_device("matmul", std::vector{x1, x2});
  const DType dtype = ops::promote("matmul", x1.dtype(), x2.dtype());
  // A real factor stays real beside a complex one, which halves the products.
  const auto widen = [&](const Tensor& x) {
    return x.astype(is_complex(x.dtype()) ? dtype : ops::accumulator(real_dtype(dtype)));
  };
  const Tensor left = widen(x1.ndim() == 1 ? expand_dims(x1, 0) : x1);
  const Tensor right = widen(x2.ndim() == 1 ? expand_dims(x2, 1) : x2);
  if (!graph::provably_equal(left.shape(-1), right.shape(-2))) {
    throw refuse(message(" do not fit, since ", left.shape(-1), " columns meet ", right.shape(-2),
                         " rows; transpose or reshape one"));
  }

  Shape shape = roles::noting(
      {&x1, &x2}, [&] { return ops::broadcast_shapes("matmul", left.shape(), right.shape(), 2); });
  roles::check_matmul(left, right);
  Shape terms = shape;
  terms.insert(terms.end(), {left.shape(-2), left.shape(-1), right.shape(-1)});
  ops::check_shape("matmul", terms, {x1.shape(), x2.shape()});
  if (x1.ndim() > 1) shape.push_back(left.shape(-2));
  if (x2.ndim() > 1) shape.push_back(right.shape(-1));
  const Tensor products = expand_dims(left, -1) * expand_dims(right, -3);
  return primitives::reshape(sum(products, -2, true, products.dtype()), shape).astype(dtype);
}

}  // namespace quorem
