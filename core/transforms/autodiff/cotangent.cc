#include "core/transforms/autodiff/cotangent.h"

#include <numeric>

#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/elementwise.h"

namespace quorem::gradients {

Tensor Cotangent::total() const {
  Tensor terms = factor ? value * *factor : value;
  if (mask) terms = only_where(*mask, terms);
  if (summed == 0) return terms;
  std::vector<int> axes(summed);
  std::iota(axes.begin(), axes.end(), terms.ndim() - summed);
  return primitives::reshape(sum_along(terms, axes),
                             Shape(terms.shape().begin(), terms.shape().end() - summed));
}

Tensor only_where(const Tensor& condition, const Tensor& x) { return where(condition, x, 0); }

Tensor sum_along(const Tensor& x, const std::vector<int>& axes) {
  return primitives::reduce(codegen::Operation::Add, x.astype(ops::accumulator(x.dtype())), axes)
      .astype(x.dtype());
}

}  // namespace quorem::gradients
