#include <optional>

#include "python/bindings/arguments.h"
#include "python/bindings/view_writes.h"
#include "quorem/elementwise.h"
#include "quorem/nn.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

void bind_activations(py::module_& module) {
  const auto plain = [&](const char* name, Tensor (*function)(const Tensor&), const char* doc) {
    module.def(
        name,
        [name, function](TensorLike input) { return function(Arguments(name).tensor(input)); },
        "input"_a, doc);
  };
  plain("relu", nn::relu, "The input where it is positive, and 0 elsewhere.");
  plain("relu6", nn::relu6, "The input, limited to the range from 0 to 6.");
  plain("selu", nn::selu, "elu, scaled so that it keeps a mean of 0 and a variance of 1.");
  plain("sigmoid", nn::sigmoid, "1 / (1 + exp(-input)).");
  plain("tanh", tanh, "The hyperbolic tangent.");
  plain("logsigmoid", nn::logsigmoid, "log(sigmoid(input)), safe from overflow.");
  plain("silu", nn::silu, "input * sigmoid(input).");
  plain("mish", nn::mish, "input * tanh(softplus(input)).");
  plain("hardsigmoid", nn::hardsigmoid, "relu6(input + 3) / 6.");
  plain("hardswish", nn::hardswish, "input * hardsigmoid(input).");

  const auto by_number = [&](const char* name, Tensor (*function)(const Tensor&, double),
                             const py::arg_v& option, const char* doc) {
    module.def(
        name,
        [name, function](TensorLike input, FloatLike number) {
          const Arguments read(name);
          return function(read.tensor(input), read.real(number));
        },
        "input"_a, option, doc);
  };
  by_number("leaky_relu", nn::leaky_relu, "negative_slope"_a = 0.01,
            "The input, times negative_slope where it is negative.");
  by_number("elu", nn::elu, "alpha"_a = 1.0,
            "The input where it is positive, and alpha * expm1(input) elsewhere.");

  const auto by_numbers = [&](const char* name, Tensor (*function)(const Tensor&, double, double),
                              const py::arg_v& one, const py::arg_v& other, const char* doc) {
    module.def(
        name,
        [name, function](TensorLike input, FloatLike first, FloatLike second) {
          const Arguments read(name);
          return function(read.tensor(input), read.real(first), read.real(second));
        },
        "input"_a, one, other, doc);
  };
  by_numbers("softplus", nn::softplus, "beta"_a = 1.0, "threshold"_a = 20.0,
             "log(1 + exp(beta * input)) / beta, or the input where beta * input > threshold.");
  by_numbers("hardtanh", nn::hardtanh, "min_val"_a = -1.0, "max_val"_a = 1.0,
             "The input, limited to a range.");

  const auto by_axis = [&](const char* name, Tensor (*function)(const Tensor&, int),
                           const char* doc) {
    module.def(
        name,
        [name, function](TensorLike input, AxisLike dim) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          return function(x, read.axis_of(x, dim));
        },
        "input"_a, "dim"_a = -1, doc);
  };
  by_axis("softmax", nn::softmax, "exp(input) over its sum along one axis, safe from overflow.");
  by_axis("log_softmax", nn::log_softmax, "log(softmax(input)), safe from overflow.");
  by_axis("glu", nn::glu, "The first half along an axis, times the sigmoid of the second.");

  module.def(
      "gelu",
      [](TensorLike input, Hint<"Literal['none', 'tanh']"> approximate) {
        const Arguments read("gelu");
        return nn::gelu(read.tensor(input), static_cast<nn::GeluApproximation>(read.choice(
                                                "approximate", approximate, {"none", "tanh"})));
      },
      "input"_a, "approximate"_a = "none", "The input times its standard normal distribution.");
}

void bind_plain_layers(py::module_& module) {
  module.def(
      "linear",
      [](TensorLike input, TensorLike weight, TensorLike bias) {
        const Arguments read("linear", {input, weight, bias});
        return nn::linear(read.tensor(input), read.tensor(weight), read.optional_tensor(bias));
      },
      "input"_a, "weight"_a, or_none("bias"), "input @ weight.T + bias.");
  module.def(
      "embedding",
      [](TensorLike input, TensorLike weight, IntLike padding_idx) {
        const Arguments read("embedding", {input, weight});
        return nn::embedding(read.tensor(input), read.tensor(weight),
                             read.optional_integer(padding_idx));
      },
      "input"_a, "weight"_a, or_none("padding_idx"),
      "The rows of weight that the input numbers. Row padding_idx gets no gradient.");
  module.def(
      "one_hot",
      [](TensorLike tensor, SizeLike classes) {
        const Arguments read("one_hot");
        return nn::one_hot(read.tensor(tensor), read.size(classes));
      },
      "tensor"_a, "num_classes"_a = -1,
      "int64, with a 1 at each class along a new last axis. With -1, reads the largest class.");
  module.def(
      "pad",
      [](TensorLike input, ShapeLike widths,
         Hint<"Literal['constant', 'reflect', 'replicate', 'circular']"> mode, ScalarLike value) {
        const Arguments read("pad");
        const auto padding = static_cast<nn::Padding>(
            read.choice("mode", mode, {"constant", "reflect", "replicate", "circular"}));
        const Shape sizes = read.shape(widths);
        return nn::pad(read.tensor(input), {sizes.begin(), sizes.end()}, padding,
                       value.is_none() ? Scalar(false) : read.scalar(value));
      },
      "input"_a, "pad"_a, "mode"_a = "constant", or_none("value"),
      "`pad` is the widths before and after the last axis, then the one before it, and so on. A "
      "negative width crops.");
  module.def(
      "dropout",
      [](TensorLike input, FloatLike p, bool training, TensorLike key) {
        const Arguments read("dropout", {input, key});
        return nn::dropout(read.tensor(input), read.real(p), training, read.optional_tensor(key));
      },
      "input"_a, "p"_a = 0.5, "training"_a = true, py::kw_only(), or_none("key"),
      "Zeroes each element with probability p, and divides the rest by 1 - p. Training needs a "
      "key.");
  module.def(
      "rope",
      [](TensorLike input, OperandLike offset, TensorLike positions, FloatLike base,
         TensorLike frequencies, bool interleaved) {
        const Arguments read("rope", {input, offset, positions, frequencies});
        return nn::rope(read.tensor(input), read.operand(offset),
                        {read.optional_tensor(positions), read.real(base),
                         read.optional_tensor(frequencies), interleaved});
      },
      "input"_a, "offset"_a = 0, py::kw_only(), or_none("positions"), "base"_a = 10000.0,
      or_none("frequencies"), "interleaved"_a = false,
      "Turns each pair of features of (..., time, features) by (position + offset) * frequency.");
  module.def(
      "scaled_dot_product_attention",
      [](TensorLike query, TensorLike key, TensorLike value, TensorLike mask, FloatLike dropout_p,
         bool is_causal, FloatLike scale, bool enable_gqa, OperandLike offset, IntLike window,
         TensorLike dropout_key) {
        const Arguments read("scaled_dot_product_attention", {query, key, value, mask});
        return nn::scaled_dot_product_attention(
            read.tensor(query), read.tensor(key), read.tensor(value),
            {read.optional_tensor(mask), is_causal, read.optional_real(scale), enable_gqa,
             read.operand(offset), read.optional_integer(window), read.real(dropout_p),
             read.optional_tensor(dropout_key)});
      },
      "query"_a, "key"_a, "value"_a, or_none("attn_mask"), "dropout_p"_a = 0.0,
      "is_causal"_a = false, py::kw_only(), or_none("scale"), "enable_gqa"_a = false,
      "query_offset"_a = 0, or_none("window"), or_none("dropout_key"),
      "softmax(query @ key.mT * scale + mask) @ value. A query that sees no key gives zeros.");
}

/// A running statistic. One that will be assigned to must be the caller's own Tensor.
Tensor* running(const Arguments& read, handle object, bool is_assigned,
                std::optional<Tensor>& converted) {
  if (object.is_none()) return nullptr;
  if (Tensor* tensor = as_tensor(object)) return tensor;
  if (is_assigned) read.refuse(object, "a Tensor for each running statistic, to assign to");
  return &converted.emplace(read.tensor(object));
}

void bind_norms(py::module_& module) {
  module.def(
      "layer_norm",
      [](TensorLike input, ShapeLike shape, TensorLike weight, TensorLike bias, FloatLike eps) {
        const Arguments read("layer_norm", {input, weight, bias});
        return nn::layer_norm(read.tensor(input), read.shape(shape), read.optional_tensor(weight),
                              read.optional_tensor(bias), read.real(eps));
      },
      "input"_a, "normalized_shape"_a, or_none("weight"), or_none("bias"), "eps"_a = 1e-5,
      "Normalises over the last axes, whose sizes are normalized_shape.");
  module.def(
      "rms_norm",
      [](TensorLike input, ShapeLike shape, TensorLike weight, FloatLike eps) {
        const Arguments read("rms_norm", {input, weight});
        return nn::rms_norm(read.tensor(input), read.shape(shape), read.optional_tensor(weight),
                            read.optional_real(eps));
      },
      "input"_a, "normalized_shape"_a, or_none("weight"), or_none("eps"),
      "Divides by the root mean square of the last axes, whose sizes are normalized_shape.");
  module.def(
      "group_norm",
      [](TensorLike input, IntLike groups, TensorLike weight, TensorLike bias, FloatLike eps) {
        const Arguments read("group_norm", {input, weight, bias});
        return nn::group_norm(read.tensor(input), read.integer(groups),
                              read.optional_tensor(weight), read.optional_tensor(bias),
                              read.real(eps));
      },
      "input"_a, "num_groups"_a, or_none("weight"), or_none("bias"), "eps"_a = 1e-5,
      "Normalises each group of channels of each sample of (batch, channels, ...).");

  const auto by_channel = [](const char* name, decltype(&nn::batch_norm) normalize) {
    return [name, normalize](TensorLike input, Hint<"_Tensor | None"> mean,
                             Hint<"_Tensor | None"> variance, TensorLike weight, TensorLike bias,
                             bool measures, FloatLike momentum, FloatLike eps) {
      const Arguments read(name, {input, mean, variance, weight, bias});
      std::optional<Tensor> converted[2];
      Assignment assignments[] = {Assignment(mean), Assignment(variance)};
      Tensor result =
          normalize(read.tensor(input), running(read, mean, measures, converted[0]),
                    running(read, variance, measures, converted[1]), read.optional_tensor(weight),
                    read.optional_tensor(bias), measures, read.real(momentum), read.real(eps));
      for (Assignment& assignment : assignments) assignment.finish();
      return result;
    };
  };
  module.def("batch_norm", by_channel("batch_norm", nn::batch_norm), "input"_a, "running_mean"_a,
             "running_var"_a, or_none("weight"), or_none("bias"), "training"_a = false,
             "momentum"_a = 0.1, "eps"_a = 1e-5,
             "Normalises each channel of (batch, channels, ...). Training uses the batch's "
             "statistics, and assigns to the running ones.");
  module.def("instance_norm", by_channel("instance_norm", nn::instance_norm), "input"_a,
             or_none("running_mean"), or_none("running_var"), or_none("weight"), or_none("bias"),
             "use_input_stats"_a = true, "momentum"_a = 0.1, "eps"_a = 1e-5,
             "As batch_norm, but over each channel of each sample.");
}

}  // namespace

void bind_layers(py::module_& module) {
  bind_activations(module);
  bind_plain_layers(module);
  bind_norms(module);
}

}  // namespace quorem::python
