#include <cmath>
#include <stdexcept>
#include <vector>

#include "core/ir/message.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "core/tensor/tape.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/optimizers.h"
#include "quorem/reductions.h"
#include "quorem/statistics.h"

namespace quorem::nn {
namespace {

/// The 2-norm, from elements that are divided by the largest so that their squares stay in range.
Tensor scaled_norm(const Tensor& x) {
  const Tensor largest = vector_norm(gradients::detached(x), {}, false, HUGE_VAL);
  const Tensor scale = where(isfinite(largest) & (largest > 0), largest, 1);
  return vector_norm(x / scale) * scale;
}

}  // namespace

Tensor global_norm(const std::vector<Tensor>& tensors) {
  const ops::OperationScope scope("global_norm");
  if (tensors.empty()) return zeros({});
  std::vector<Tensor> norms;
  norms.reserve(tensors.size());
  for (const Tensor& x : tensors) {
    norms.push_back(scaled_norm(x.unnamed().astype(ops::accumulator(ops::floating(x.dtype())))));
  }
  return scaled_norm(stack(norms));
}

std::vector<Tensor> clip_by_global_norm(const std::vector<Tensor>& tensors,
                                        const Operand& max_norm) {
  const ops::OperationScope scope("clip_by_global_norm");
  if (const Tensor* given = max_norm.tensor(); given != nullptr && given->ndim() != 0) {
    throw ShapeError(
        message(ops::heading(""), "max_norm must be one number, but has shape ", given->shape()));
  }
  if (max_norm.scalar() != nullptr && !(ops::to_double(*max_norm.scalar()) >= 0)) {
    throw std::invalid_argument("clip_by_global_norm: max_norm must not be negative or NaN");
  }
  if (tensors.empty()) return {};
  const Tensor norm = global_norm(tensors);
  const Tensor factor = where(less_equal(norm, max_norm), 1, divide(max_norm, norm));
  std::vector<Tensor> clipped;
  clipped.reserve(tensors.size());
  for (const Tensor& x : tensors) {
    const DType dtype = ops::floating(x.dtype());
    const DType wide = ops::accumulator(dtype);
    clipped.push_back((x.astype(wide) * factor.astype(real_dtype(wide))).astype(dtype));
  }
  return clipped;
}

}  // namespace quorem::nn
