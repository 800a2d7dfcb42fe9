#include <vector>

#include "core/nn/precision.h"
#include "core/tensor/operation_scope.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::nn {

Tensor normalize(const Tensor& input, double p, const Axes& dim, double eps) {
  const ops::OperationScope scope("normalize");
  const Precision precision(input.dtype());
  const Tensor x = precision.widen(input);
  return precision.round(x / maximum(vector_norm(x, dim, true, p), eps));
}

Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int dim, double eps) {
  const ops::OperationScope scope("cosine_similarity");
  const Precision precision(common_dtype("cosine_similarity", x1, {x2}));
  const std::vector<Tensor> both = broadcast_arrays({precision.widen(x1), precision.widen(x2)});
  return precision.round(
      sum(normalize(both[0], 2, dim, eps) * normalize(both[1], 2, dim, eps), dim));
}

Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps, bool keepdim) {
  const ops::OperationScope scope("pairwise_distance");
  const Precision precision(common_dtype("pairwise_distance", x1, {x2}));
  return precision.round(
      vector_norm(precision.widen(x1) - precision.widen(x2) + eps, -1, keepdim, p));
}

}  // namespace quorem::nn
