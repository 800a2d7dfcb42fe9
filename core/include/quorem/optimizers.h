#pragma once

#include <array>
#include <optional>
#include <vector>

#include "quorem/tensor.h"

/// PyTorch's optimisers as pure functions: `update` returns new parameters and a new state. Its
/// `learning_rate`, a number or a 0-d tensor, replaces `lr`. Neither is compiled in.
namespace quorem::nn {

struct OptimizerState {
  /// How many updates there have been: int32, 0-d.
  Tensor step;
  /// For each quantity that the optimiser tracks, a tensor for each parameter. Those of half types
  /// are float32.
  std::vector<std::vector<Tensor>> moments;
};

struct OptimizerUpdate {
  std::vector<Tensor> params;
  OptimizerState state;
};

/// With momentum, it tracks the velocity.
struct SGD {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;

  OptimizerState init(const std::vector<Tensor>& params) const;
  OptimizerUpdate update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                         const OptimizerState& state,
                         const std::optional<Operand>& learning_rate = {}) const;
};

/// Tracks the averages of the gradient and of its square.
struct AdamW {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;

  OptimizerState init(const std::vector<Tensor>& params) const;
  OptimizerUpdate update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                         const OptimizerState& state,
                         const std::optional<Operand>& learning_rate = {}) const;
};

/// As AdamW, but the weight decay is a part of the gradient.
struct Adam {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;

  OptimizerState init(const std::vector<Tensor>& params) const;
  OptimizerUpdate update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                         const OptimizerState& state,
                         const std::optional<Operand>& learning_rate = {}) const;
};

/// The 2-norm of all their elements together: 0-d, and float32 unless one is float64. Squares that
/// would overflow or underflow do not.
Tensor global_norm(const std::vector<Tensor>& tensors);
/// Scales them all by one factor, if need be, so that their `global_norm` is at most `max_norm`.
std::vector<Tensor> clip_by_global_norm(const std::vector<Tensor>& tensors,
                                        const Operand& max_norm);

}  // namespace quorem::nn
