#include <stdexcept>
#include <utility>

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

Tensor pad(const Tensor& input, const std::vector<Size>& widths, Padding mode,
           const Scalar& value) {
  const ops::OperationScope scope("pad");
  if (widths.size() % 2 != 0 || std::ssize(widths) / 2 > input.ndim()) {
    throw ShapeError(message(ops::heading("pad"), "there are ", widths.size(),
                             " widths; give two for each of the last axes of shape ",
                             input.shape()));
  }
  SizePairs added(input.ndim(), {0, 0});
  SizePairs removed = added;
  bool crops = false;
  for (size_t k = 0; k < widths.size(); ++k) {
    const bool is_negative = !graph::provably_at_most(0, widths[k]);
    auto& [before, after] = (is_negative ? removed : added)[input.ndim() - 1 - k / 2];
    (k % 2 == 0 ? before : after) = is_negative ? 0 - widths[k] : widths[k];
    crops = crops || is_negative;
  }
  const auto cropped = [&](const Tensor& x) {
    SizePairs kept = removed;
    for (int axis = 0; axis < x.ndim(); ++axis)
      kept[axis].second = x.shape(axis) - kept[axis].second;
    return crops ? x.shrink(kept) : x;
  };
  if (mode == Padding::Constant) return cropped(input.pad(added, value));
  // PyTorch wraps what is left after cropping, but reflects and replicates the whole input.
  if (mode == Padding::Circular) return quorem::pad(cropped(input), added, PadMode::Wrap);
  return cropped(
      quorem::pad(input, added, mode == Padding::Reflect ? PadMode::Reflect : PadMode::Edge));
}

}  // namespace quorem::nn
