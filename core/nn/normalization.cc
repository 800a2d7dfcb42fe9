#include <algorithm>
#include <numeric>

#include "core/graph/sizes.h"
#include "core/message.h"
#include "core/nn/precision.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps) {
  const int count = std::min(static_cast<int>(normalized_shape.size()), input.ndim());
  const Shape last(input.shape().end() - count, input.shape().end());
  if (!graph::provably_equal(last, normalized_shape)) {
    throw ShapeError(message("layer_norm: the input's shape ", input.shape(),
                             " must end with normalized_shape, ", normalized_shape));
  }
  DType dtype = input.dtype();
  for (const auto& [name, tensor] : {std::pair("weight", weight), std::pair("bias", bias)}) {
    if (!tensor) continue;
    if (!graph::provably_equal(tensor->shape(), normalized_shape)) {
      throw ShapeError(message("layer_norm: the ", name, "'s shape ", tensor->shape(),
                               " must be normalized_shape, ", normalized_shape));
    }
    dtype = ops::promote("layer_norm", dtype, tensor->dtype());
  }
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), -count);

  const Precision precision(dtype);
  const Tensor x = precision.widen(input);
  const Tensor centered = x - mean(x, axes, true);
  Tensor result = centered * rsqrt(mean(square(centered), axes, true) + eps);
  if (weight) result = result * precision.widen(*weight);
  if (bias) result = result + precision.widen(*bias);
  return precision.round(result);
}

}  // namespace quorem::nn
