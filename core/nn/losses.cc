#include <array>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/exponentials.h"
#include "core/nn/gradient_rules.h"
#include "core/nn/labels.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/roles/roles.h"
#include "core/tensor/tape.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"

namespace quorem::nn {
namespace {

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::BatchMean) {
    throw std::invalid_argument(ops::heading("") + "only kl_div takes the reduction batchmean");
  }
  if (reduction == Reduction::None) return losses;
  return reduction == Reduction::Sum ? sum(losses) : mean(losses);
}

/// Broadcasting a column of predictions against a row of targets is a classic silent error.
void check_same_shape(std::string_view name, const Tensor& input, const Tensor& target) {
  if (!graph::provably_equal(input.shape(), target.shape())) {
    throw ShapeError(message(ops::heading(name), "the input has shape ", input.shape(),
                             " and the target ", target.shape(),
                             "; they must be equal, so reshape or broadcast one",
                             roles::note({input, target})));
  }
}

void check_same_rank(std::string_view name, const std::array<Tensor, 3>& tensors) {
  const auto& [first, second, third] = tensors;
  if (first.ndim() != second.ndim() || first.ndim() != third.ndim()) {
    throw ShapeError(message(ops::heading(name), "shapes ", first.shape(), ", ", second.shape(),
                             " and ", third.shape(), " must have one number of axes"));
  }
}

Tensor weighted(std::string_view name, const Tensor& losses, const std::optional<Tensor>& weight) {
  if (!weight) return losses;
  return losses * ops::checked_broadcast(message(name, "'s weight"), weight->astype(losses.dtype()),
                                         losses.shape());
}

/// Reduces `loss(input, target)`, which is given both in the dtype that it computes in.
template <class Loss>
Tensor pointwise_loss(std::string_view name, const Tensor& input, const Tensor& target,
                      Reduction reduction, const Loss& loss) {
  const ops::OperationScope scope(name);
  check_same_shape(name, input, target);
  const Precision precision(common_dtype(name, input, {target}));
  return precision.round(reduced(loss(precision.widen(input), precision.widen(target)), reduction));
}

Tensor huber(const Tensor& difference, double delta) {
  const Tensor distance = abs(difference);
  return where(distance < delta, 0.5 * square(difference), delta * (distance - 0.5 * delta));
}

/// The axis of classes, and their weights.
class Classes {
 public:
  Classes(std::string_view name, const Tensor& input, const ClassLossOptions& options)
      : name_(name), shape_(input.shape()), axis_(input.ndim() > 1 ? 1 : 0), options_(&options) {
    if (input.ndim() == 0) {
      throw ShapeError(
          message(ops::heading(name), "the input must be (classes,) or (batch, classes, ...)"));
    }
    if (options.weight && !graph::provably_equal(options.weight->shape(), {count()})) {
      throw ShapeError(message(ops::heading(name), "the weight has shape ", options.weight->shape(),
                               ", but needs one value for each of ", count(), " classes"));
    }
  }

  int axis() const { return axis_; }
  const Size& count() const { return shape_[axis_]; }

  /// The sum over the classes of `x` times their weights.
  Tensor total(const Tensor& x) const {
    if (!options_->weight) return sum(x, axis_);
    Tensor weights = options_->weight->astype(x.dtype());
    while (weights.ndim() < x.ndim() - axis_) weights = expand_dims(weights, -1);
    return sum(x * weights, axis_);
  }

  /// The loss for class numbers. A class's log-probability is its score less `normalizer`.
  Tensor loss(const Tensor& scores, const std::optional<Tensor>& normalizer, const Tensor& target,
              double smoothing = 0) const {
    if (const Shape rows = ops::splice(shape_, axis_, {});
        !graph::provably_equal(target.shape(), rows)) {
      throw ShapeError(message(ops::heading(name_), "the target has shape ", target.shape(),
                               ", but the input ", shape_, ", whose classes are axis ", axis_,
                               ", needs ", rows, roles::note({scores, target})));
    }
    const Tensor counts = target != options_->ignore_index;
    const Tensor labels = where(counts, target, primitives::constant_like(target, 0));
    // A masked sum, whose gradient fuses with the softmax's where a gather's would be a scatter.
    const Tensor chosen = sum(where(mark_classes(name_, labels, count(), axis_), scores, 0), axis_);
    Tensor losses = normalizer ? squeeze(*normalizer, axis_) - chosen : -chosen;
    Tensor shares = counts.astype(scores.dtype());
    if (options_->weight) {
      shares = where(counts, take(options_->weight->astype(scores.dtype()), labels, 0), 0);
      losses = losses * shares;
    }
    if (smoothing > 0) {
      losses = losses * (1 - smoothing) + total(*normalizer - scores) * smoothing / Scalar(count());
    }
    losses = where(counts, losses, 0);
    return options_->reduction == Reduction::Mean ? sum(losses) / sum(shares)
                                                  : reduced(losses, options_->reduction);
  }

 private:
  std::string_view name_;
  Shape shape_;
  int axis_;
  const ClassLossOptions* options_;
};

}  // namespace

Tensor cross_entropy(const Tensor& input, const Tensor& target, const ClassLossOptions& options,
                     double label_smoothing) {
  const ops::OperationScope scope("cross_entropy");
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    throw std::invalid_argument("cross_entropy: label_smoothing must be from 0 to 1");
  }
  const Classes classes("cross_entropy", input, options);
  const bool has_probabilities = is_floating(target.dtype()) && target.ndim() == input.ndim();
  const Precision precision(has_probabilities ? common_dtype("cross_entropy", input, {target})
                                              : input.dtype());
  const Tensor scores = minus_max(precision.widen(input), classes.axis());
  const Tensor normalizer = log(sum(exp(scores), classes.axis(), true));
  if (!has_probabilities) {
    return precision.round(classes.loss(scores, normalizer, target, label_smoothing));
  }
  check_same_shape("cross_entropy", input, target);
  Tensor shares = precision.widen(target);
  if (label_smoothing > 0) {
    const Tensor count =
        ops::to_tensor("cross_entropy", classes.count(), precision.wide(), input.device());
    shares = shares * (1 - label_smoothing) + label_smoothing / count;
  }
  return precision.round(reduced(classes.total((normalizer - scores) * shares), options.reduction));
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const ClassLossOptions& options) {
  const ops::OperationScope scope("nll_loss");
  const Precision precision(input.dtype());
  return precision.round(
      Classes("nll_loss", input, options).loss(precision.widen(input), {}, target));
}

Tensor mse_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  return pointwise_loss("mse_loss", input, target, reduction,
                        [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Tensor l1_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  return pointwise_loss("l1_loss", input, target, reduction,
                        [](const Tensor& x, const Tensor& y) { return abs(x - y); });
}

Tensor huber_loss(const Tensor& input, const Tensor& target, Reduction reduction, double delta) {
  if (!(delta > 0)) throw std::invalid_argument("huber_loss: delta must be positive");
  return pointwise_loss("huber_loss", input, target, reduction,
                        [&](const Tensor& x, const Tensor& y) { return huber(x - y, delta); });
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, Reduction reduction, double beta) {
  if (!(beta >= 0)) throw std::invalid_argument("smooth_l1_loss: beta must not be negative");
  return pointwise_loss("smooth_l1_loss", input, target, reduction,
                        [&](const Tensor& x, const Tensor& y) {
                          return beta == 0 ? abs(x - y) : huber(x - y, beta) / beta;
                        });
}

Tensor kl_div(const Tensor& input, const Tensor& target, Reduction reduction, bool log_target) {
  const bool is_by_batch = reduction == Reduction::BatchMean;
  const Scalar samples = is_by_batch && input.ndim() > 0 ? input.shape(0) : 1;
  return pointwise_loss("kl_div", input, target, is_by_batch ? Reduction::Sum : reduction,
                        [&](const Tensor& x, const Tensor& y) {
                          const Tensor share = log_target ? exp(y) : y;
                          const Tensor ratio = (log_target ? y : log(y)) - x;
                          const Tensor losses = where(share == 0, 0, share * ratio);
                          return is_by_batch ? losses / samples : losses;
                        });
}

Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                        double eps, Reduction reduction) {
  return pointwise_loss(
      "poisson_nll_loss", input, target, reduction, [&](const Tensor& x, const Tensor& y) {
        Tensor losses = log_input ? exp(x) - y * x : x - y * log(x + eps);
        if (!full) return losses;
        return losses + where(y > 1, y * log(y) - y + 0.5 * log(2 * std::numbers::pi * y), 0);
      });
}

Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Tensor& var, bool full,
                         double eps, Reduction reduction) {
  constexpr std::string_view kName = "gaussian_nll_loss";
  const Shape& shape = input.shape();
  const bool lacks_last_axis =
      input.ndim() > 0 && graph::provably_equal(var.shape(), Shape(shape.begin(), shape.end() - 1));
  const Tensor given = lacks_last_axis ? expand_dims(var, -1) : var;
  if (!ops::broadcasts_to(given.shape(), shape) ||
      (given.ndim() != 0 && given.ndim() != input.ndim())) {
    throw ShapeError(message(ops::heading(kName), "var has shape ", var.shape(),
                             ", but needs the input's, ", shape,
                             ", with some sizes of 1 or without its last axis"));
  }
  const Tensor means = input.astype(common_dtype(kName, input, {var}));
  return pointwise_loss(kName, means, target, reduction, [&](const Tensor& x, const Tensor& y) {
    // As in PyTorch, a variance below `eps` keeps its gradient, so that it can grow again.
    const Tensor wide = given.astype(x.dtype());
    const Tensor raised = wide - gradients::detached(wide) + eps;
    const Tensor variance = where(wide < 0, NAN, where(wide < eps, raised, wide));
    const Tensor losses = 0.5 * (log(variance) + square(x - y) / variance);
    return full ? losses + 0.5 * std::log(2 * std::numbers::pi) : losses;
  });
}

Tensor soft_margin_loss(const Tensor& input, const Tensor& target, Reduction reduction) {
  return pointwise_loss("soft_margin_loss", input, target, reduction,
                        [](const Tensor& x, const Tensor& y) { return -logsigmoid(x * y); });
}

Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin,
                            Reduction reduction) {
  return pointwise_loss("hinge_embedding_loss", input, target, reduction,
                        [&](const Tensor& x, const Tensor& y) {
                          return where(y != -1, x, 0) + where(y != 1, relu(margin - x), 0);
                        });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight, Reduction reduction) {
  const ops::OperationScope scope("binary_cross_entropy");
  constexpr std::string_view kName = "binary_cross_entropy";
  check_same_shape(kName, input, target);
  const Precision precision(common_dtype(kName, input, {target}));
  // The derivative -1/x overflows for a tiny probability, and the op that made it would turn an
  // infinite cotangent into NaN. So the cotangent is saturated.
  const Tensor x = with_gradient(
      precision.widen(input),
      [dtype = ops::floating(input.dtype())](const Tensor& g) { return saturated(g, dtype); });
  const Tensor y = precision.widen(target);
  const Tensor least = primitives::constant_like(x, -100);
  const Tensor if_true = where(x == 0, least, maximum(log(where(x == 0, 1, x)), least));
  const Tensor if_false = where(x == 1, least, log1p(-where(x == 1, 0, x)));
  return precision.round(
      reduced(weighted(kName, (y - 1) * if_false - y * if_true, weight), reduction));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight, Reduction reduction,
                                        const std::optional<Tensor>& pos_weight) {
  const ops::OperationScope scope("binary_cross_entropy_with_logits");
  constexpr std::string_view kName = "binary_cross_entropy_with_logits";
  check_same_shape(kName, input, target);
  const Precision precision(common_dtype(kName, input, {target}));
  const Tensor x = precision.widen(input);
  const Tensor y = precision.widen(target);
  // The losses for a target of 0 and of 1 are log(1 + exp(x)) and log(1 + exp(-x)).
  const Tensor is_positive = x > 0;
  const Tensor shared = log1p(exp(where(is_positive, -x, x)));
  const Tensor losses = (1 - y) * (shared + where(is_positive, x, 0)) +
                        weighted(kName, y * (shared - where(is_positive, 0, x)), pos_weight);
  return precision.round(reduced(weighted(kName, losses, weight), reduction));
}

Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin, Reduction reduction) {
  constexpr std::string_view kName = "margin_ranking_loss";
  const ops::OperationScope scope(kName);
  check_same_rank(kName, {input1, input2, target});
  const Precision precision(common_dtype(kName, input1, {input2, target}));
  const Tensor lead = precision.widen(input1) - precision.widen(input2);
  return precision.round(reduced(relu(margin - precision.widen(target) * lead), reduction));
}

Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin, Reduction reduction) {
  constexpr std::string_view kName = "cosine_embedding_loss";
  constexpr double kLeastSquare = 1e-12;
  const ops::OperationScope scope(kName);
  if (input1.ndim() != target.ndim() + 1 || input2.ndim() != input1.ndim()) {
    throw ShapeError(message(ops::heading(kName), "shapes ", input1.shape(), ", ", input2.shape(),
                             " and ", target.shape(),
                             " must be (batch, features), (batch, features) and (batch,)"));
  }
  const Precision precision(common_dtype(kName, input1, {input2}));
  const Tensor first = precision.widen(input1);
  const Tensor second = precision.widen(input2);
  const Tensor cosine = sum(first * second, -1) * rsqrt(sum(square(first), -1) + kLeastSquare) *
                        rsqrt(sum(square(second), -1) + kLeastSquare);
  const Tensor losses =
      where(target == 1, 1 - cosine, where(target == -1, relu(cosine - margin), 0));
  return precision.round(reduced(losses, reduction));
}

Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin, double p, double eps, bool swap, Reduction reduction) {
  constexpr std::string_view kName = "triplet_margin_loss";
  const ops::OperationScope scope(kName);
  check_same_rank(kName, {anchor, positive, negative});
  const Precision precision(common_dtype(kName, anchor, {positive, negative}));
  const auto distance = [&](const Tensor& from, const Tensor& to) {
    return pairwise_distance(precision.widen(from), precision.widen(to), p, eps);
  };
  Tensor apart = distance(anchor, negative);
  if (swap) apart = minimum(apart, distance(positive, negative));
  return precision.round(reduced(relu(margin + distance(anchor, positive) - apart), reduction));
}

}  // namespace quorem::nn
