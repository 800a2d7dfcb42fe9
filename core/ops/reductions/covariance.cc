#include <cmath>
#include <optional>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/linear_algebra.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem {

Tensor cov(const Tensor& x, double correction, const std::optional<Tensor>& fweights,
           const std::optional<Tensor>& aweights) {
  const ops::OperationScope scope("cov");
  if (x.ndim() > 2) {
    throw ShapeError(message(ops::heading("cov"), "takes (variables, observations) or a vector, ",
                             "not shape ", x.shape()));
  }
  const DType dtype = ops::floating(x.dtype());
  const Tensor rows = atleast_2d(x.unnamed()).astype(ops::accumulator(dtype));
  Tensor unit = ones({rows.shape(1)}, real_dtype(rows.dtype()), x.device());
  const auto checked = [&](const std::optional<Tensor>& weights) {
    if (!weights) return unit;
    if (!graph::provably_equal(weights->shape(), unit.shape())) {
      throw ShapeError(message(ops::heading("cov"), "weights have shape ", weights->shape(),
                               ", but need one value for each of ", rows.shape(1),
                               " observations"));
    }
    const Tensor given = weights->unnamed().astype(unit.dtype());
    return where(given < 0, NAN, given);
  };
  const Tensor importance = checked(aweights);
  const Tensor weights = checked(fweights) * importance;
  const Tensor total = sum(weights);
  const Tensor freedom =
      total - correction * (aweights ? sum(weights * importance) / total : ones_like(total));
  const Tensor deviations = rows - sum(rows * weights, 1, true) / total;
  const Tensor products = matmul(deviations * weights, matrix_transpose(conj(deviations)));
  const Tensor result = (products / maximum(freedom, 0)).astype(dtype);
  return rows.shape(0) == 1 ? result.reshape({}) : result;
}

Tensor corrcoef(const Tensor& x) {
  const ops::OperationScope scope("corrcoef");
  const DType dtype = ops::floating(x.dtype());
  const Tensor covariances = cov(x.astype(ops::accumulator(dtype)));
  const Tensor matrix = atleast_2d(covariances);
  const Tensor deviations = sqrt(real(diagonal(matrix)));
  const Tensor ratios = matrix / expand_dims(deviations, 1) / deviations;
  // Rounding may take a ratio just past 1.
  return (is_complex(dtype) ? ratios : clip(ratios, -1, 1))
      .reshape(covariances.shape())
      .astype(dtype);
}

}  // namespace quorem
