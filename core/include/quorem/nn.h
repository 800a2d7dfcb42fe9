#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "quorem/tensor.h"

/// As in torch.nn.functional. Half types compute in float32 and round once.
namespace quorem::nn {

Tensor relu(const Tensor& input);

enum class GeluApproximation : uint8_t { None, Tanh };
Tensor gelu(const Tensor& input, GeluApproximation approximate = GeluApproximation::None);

Tensor softmax(const Tensor& input, int dim = -1);
Tensor log_softmax(const Tensor& input, int dim = -1);

/// Normalises over the last axes, whose sizes are `normalized_shape`.
Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5);

/// Each pair is for height, then width.
struct Conv2dOptions {
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> padding = {0, 0};
  std::array<int64_t, 2> dilation = {1, 1};
  int64_t groups = 1;
};

/// `input` is ([batch,] channels, height, width) and `weight` (filters, channels / groups, height,
/// width).
Tensor conv2d(const Tensor& input, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Conv2dOptions& options = {});

struct AttentionOptions {
  /// Bools say which keys a query sees; floats are added to the scores.
  std::optional<Tensor> attn_mask;
  /// Query `i` sees keys 0 to `i`.
  bool is_causal = false;
  /// By default, one over the square root of the keys' last size.
  std::optional<double> scale;
  /// Each head of keys and values serves a run of query heads. Heads are axis -3.
  bool enable_gqa = false;
};

/// (..., queries, features), (..., keys, features) and (..., keys, outputs) give (..., queries,
/// outputs). A query that sees no key gives zeros.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});

}  // namespace quorem::nn
