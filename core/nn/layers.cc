#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/roles/roles.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/random.h"
#include "quorem/reductions.h"

namespace quorem::nn {

Tensor linear(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias) {
  const ops::OperationScope scope("linear");
  if (input.ndim() < 1 || weight.ndim() < 1 || weight.ndim() > 2 ||
      !graph::provably_equal(input.shape(-1), weight.shape(-1))) {
    throw ShapeError(message(ops::heading("linear"), "shapes ", input.shape(), " and ",
                             weight.shape(), " must be (..., inputs) and (outputs, inputs)",
                             roles::note({input, weight})));
  }
  const Shape outputs(weight.shape().begin(), weight.shape().end() - 1);
  if (bias && !ops::broadcasts_to(bias->shape(), outputs)) {
    throw ShapeError(message(ops::heading("linear"), "the bias has shape ", bias->shape(),
                             ", but the weight ", weight.shape(), " needs ", outputs));
  }
  const DType dtype = common_dtype("linear", input, {weight, bias});
  const DType wide = ops::accumulator(dtype);
  const Tensor columns = weight.ndim() == 2 ? matrix_transpose(weight) : weight;
  const Tensor products = matmul(input.astype(wide), columns.astype(wide));
  return (bias ? products + bias->astype(wide) : products).astype(dtype);
}

Tensor dropout(const Tensor& input, double p, bool training, const std::optional<Tensor>& key) {
  const ops::OperationScope scope("dropout");
  if (!(p >= 0 && p <= 1)) {
    throw std::invalid_argument("dropout: p is a probability, so must be from 0 to 1");
  }
  if (!training || p == 0) return input;
  if (!key) {
    throw std::invalid_argument(
        "dropout: training needs a new key for each call; make one with random.split or "
        "random.fold_in, or turn training off");
  }
  const Precision precision(input.dtype());
  const Tensor scaled = precision.widen(input) * (p == 1 ? 0.0 : 1 / (1 - p));
  return precision.round(where(random::bernoulli(*key, 1 - p, input.shape()), scaled, 0));
}

}  // namespace quorem::nn
