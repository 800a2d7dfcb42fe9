#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/ops/reductions/deviation.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/gradients.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/reductions.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

std::vector<int> axes_from(int first, const Tensor& x) {
  std::vector<int> axes(x.ndim() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// Channels are axis 1.
std::vector<int> all_but_channels(const Tensor& x) {
  std::vector<int> axes = axes_from(1, x);
  axes.front() = 0;
  return axes;
}

Tensor with_trailing_units(Tensor x, int count) {
  for (int k = 0; k < count; ++k) x = expand_dims(x, -1);
  return x;
}

void check_operand(std::string_view name, std::string_view what, const Tensor& operand,
                   const Shape& shape) {
  if (!graph::provably_equal(operand.shape(), shape)) {
    throw ShapeError(message(ops::heading(name), "the ", what, "'s shape is ", operand.shape(),
                             ", but must be ", shape));
  }
}

/// The weight and bias that end each norm.
class Affine {
 public:
  /// Both have `shape`, which is followed in the input by `trailing` more axes.
  Affine(std::string_view name, const Tensor& input, const std::optional<Tensor>& weight,
         const std::optional<Tensor>& bias, const Shape& shape, int trailing = 0)
      : precision_(common_dtype(name, input, {weight, bias})) {
    const auto aligned = [&](std::string_view what, const Tensor& operand) {
      check_operand(name, what, operand, shape);
      return with_trailing_units(widen(operand), trailing);
    };
    if (weight) weight_ = aligned("weight", *weight);
    if (bias) bias_ = aligned("bias", *bias);
  }

  Tensor widen(const Tensor& x) const { return precision_.widen(x); }
  Tensor finish(Tensor x) const {
    if (weight_) x = x * *weight_;
    return precision_.round(bias_ ? x + *bias_ : x);
  }

 private:
  Precision precision_;
  std::optional<Tensor> weight_;
  std::optional<Tensor> bias_;
};

struct Standardized {
  Tensor values;
  Tensor mean;
  Tensor variance;
};

Standardized standardize(const Tensor& x, const std::vector<int>& axes, double eps) {
  const Tensor center = ops::center(x, axes);
  const Tensor centered = x - center;
  const Tensor variance = mean(square(centered), axes, true);
  return {centered * rsqrt(variance + eps), center, variance};
}

std::vector<int> last_axes(std::string_view name, const Tensor& input, const Shape& sizes) {
  const int count = std::min(static_cast<int>(sizes.size()), input.ndim());
  if (!graph::provably_equal(Shape(input.shape().end() - count, input.shape().end()), sizes)) {
    throw ShapeError(message(ops::heading(name), "the input's shape ", input.shape(),
                             " must end with normalized_shape, ", sizes));
  }
  return axes_from(input.ndim() - count, input);
}

Affine channel_affine(std::string_view name, const Tensor& input,
                      const std::optional<Tensor>& weight, const std::optional<Tensor>& bias) {
  if (input.ndim() < 2) {
    throw ShapeError(message(ops::heading(name), "the input must be (batch, channels, ...), not ",
                             input.shape()));
  }
  return {name, input, weight, bias, {input.shape(1)}, input.ndim() - 2};
}

struct Running {
  Tensor* mean;
  Tensor* variance;
  double momentum;
  /// Whether the input's own statistics are used, and the running ones updated from them.
  bool follows;
};

/// One step of a running statistic's exponential moving average. `measured` has the input's rank.
Tensor followed(const Tensor& running, const Tensor& measured, double momentum) {
  const Tensor target = mean(stop_gradient(measured), all_but_channels(measured));
  return (running.astype(target.dtype()) * (1 - momentum) + target * momentum)
      .astype(running.dtype());
}

Tensor normalize_channels(std::string_view name, const Tensor& input, const Affine& affine,
                          const std::vector<int>& axes, const Running& running, double eps) {
  const bool is_tracked = running.mean != nullptr;
  if (is_tracked != (running.variance != nullptr) || (!is_tracked && !running.follows)) {
    throw std::invalid_argument(message(
        name, ": give both running_mean and running_var, or neither to use the input's own"));
  }
  if (is_tracked) {
    check_operand(name, "running_mean", *running.mean, {input.shape(1)});
    check_operand(name, "running_var", *running.variance, {input.shape(1)});
    if (!is_floating(running.mean->dtype()) || !is_floating(running.variance->dtype())) {
      throw DTypeError(message(ops::heading(name),
                               "running_mean and running_var must be floats, not ",
                               running.mean->dtype(), " and ", running.variance->dtype()));
    }
  }
  const Tensor x = affine.widen(input);
  if (!running.follows) {
    const auto aligned = [&](const Tensor& values) {
      return with_trailing_units(affine.widen(values), x.ndim() - 2);
    };
    return affine.finish((x - aligned(*running.mean)) * rsqrt(aligned(*running.variance) + eps));
  }

  Size count = 1;
  for (const int axis : axes) count = count * x.shape(axis);
  if (count == 1) {
    throw ShapeError(message(ops::heading(name), "shape ", x.shape(),
                             " has one value for each variance; use the running statistics"));
  }
  const Standardized own = standardize(x, axes, eps);
  Tensor result = affine.finish(own.values);
  if (is_tracked && !graph::is_empty(x.shape())) {
    const Tensor elements = ops::to_tensor(name, count, x.dtype(), x.device());
    const Tensor unbiased = own.variance * (elements / maximum(elements - 1, 1));
    const Tensor variance = followed(*running.variance, unbiased, running.momentum);
    *running.mean = followed(*running.mean, own.mean, running.momentum);
    *running.variance = variance;
  }
  return result;
}

}  // namespace

Tensor layer_norm(const Tensor& input, const Shape& normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps) {
  const ops::OperationScope scope("layer_norm");
  const std::vector<int> axes = last_axes("layer_norm", input, normalized_shape);
  const Affine affine("layer_norm", input, weight, bias, normalized_shape);
  return affine.finish(standardize(affine.widen(input), axes, eps).values);
}

Tensor rms_norm(const Tensor& input, const Shape& normalized_shape,
                const std::optional<Tensor>& weight, std::optional<double> eps) {
  const ops::OperationScope scope("rms_norm");
  const std::vector<int> axes = last_axes("rms_norm", input, normalized_shape);
  const Affine affine("rms_norm", input, weight, {}, normalized_shape);
  const Tensor x = affine.widen(input);
  const double epsilon = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
  return affine.finish(x * rsqrt(mean(square(x), axes, true) + eps.value_or(epsilon)));
}

Tensor group_norm(const Tensor& input, int64_t num_groups, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, double eps) {
  const ops::OperationScope scope("group_norm");
  const Affine affine = channel_affine("group_norm", input, weight, bias);
  const Size& channels = input.shape(1);
  if (num_groups < 1 || !graph::provably_equal(symbolic::remainder(channels, num_groups), 0)) {
    throw ShapeError(message(ops::heading("group_norm"), "num_groups is ", num_groups,
                             ", but must be positive and divide the channels of ", input.shape()));
  }
  const Size members = symbolic::simplify(floor_divide(channels, num_groups));
  const Tensor groups =
      affine.widen(input.unnamed()).reshape(ops::splice(input.shape(), 1, {num_groups, members}));
  const Tensor x = standardize(groups, axes_from(2, groups), eps).values.reshape(input.shape());
  return affine.finish(Tensor(x.node(), input.roles()));
}

Tensor batch_norm(const Tensor& input, Tensor* running_mean, Tensor* running_var,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  bool training, double momentum, double eps) {
  const ops::OperationScope scope("batch_norm");
  const Affine affine = channel_affine("batch_norm", input, weight, bias);
  return normalize_channels("batch_norm", input, affine, all_but_channels(input),
                            {running_mean, running_var, momentum, training}, eps);
}

Tensor instance_norm(const Tensor& input, Tensor* running_mean, Tensor* running_var,
                     const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                     bool use_input_stats, double momentum, double eps) {
  const ops::OperationScope scope("instance_norm");
  const Affine affine = channel_affine("instance_norm", input, weight, bias);
  return normalize_channels("instance_norm", input, affine, axes_from(2, input),
                            {running_mean, running_var, momentum, use_input_stats}, eps);
}

}  // namespace quorem::nn
