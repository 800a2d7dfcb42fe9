#include "quorem/nn.h"

#include <string>

#include "core/message.h"
#include "python/bindings/arguments.h"
#include "quorem/errors.h"
#include "quorem/optimizers.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

/// The position among `choices` of a string.
size_t choice(std::string_view name, std::string_view option, handle given,
              std::initializer_list<std::string_view> choices) {
  std::string listed;
  for (const std::string_view& text : choices) {
    if (py::isinstance<py::str>(given) && std::string(py::str(given)) == text) {
      return &text - choices.begin();
    }
    listed += message(listed.empty() ? "'" : " or '", text, "'");
  }
  throw py::value_error(
      message(name, ": ", option, " is ", listed, ", not ", std::string(py::repr(given))));
}

nn::Reduction reduction_of(std::string_view name, handle given) {
  return static_cast<nn::Reduction>(choice(name, "reduction", given, {"none", "mean", "sum"}));
}

std::optional<double> optional_real(const Arguments& read, handle object) {
  return object.is_none() ? std::nullopt : std::optional(read.real(object));
}

std::optional<int64_t> optional_integer(const Arguments& read, handle object) {
  return object.is_none() ? std::nullopt : std::optional(read.integer(object));
}

void bind_activations(py::module_& module) {
  const auto plain = [&](const char* name, Tensor (*function)(const Tensor&), const char* doc) {
    module.def(
        name, [name, function](handle input) { return function(Arguments(name).tensor(input)); },
        "input"_a, doc);
  };
  plain("relu", nn::relu, "The input where it is positive, and 0 elsewhere.");
  plain("relu6", nn::relu6, "The input, limited to the range from 0 to 6.");
  plain("selu", nn::selu, "elu, scaled so that it keeps a mean of 0 and a variance of 1.");
  plain("sigmoid", nn::sigmoid, "1 / (1 + exp(-input)).");
  plain("logsigmoid", nn::logsigmoid, "log(sigmoid(input)), safe from overflow.");
  plain("silu", nn::silu, "input * sigmoid(input).");
  plain("mish", nn::mish, "input * tanh(softplus(input)).");
  plain("hardsigmoid", nn::hardsigmoid, "relu6(input + 3) / 6.");
  plain("hardswish", nn::hardswish, "input * hardsigmoid(input).");

  const auto by_number = [&](const char* name, Tensor (*function)(const Tensor&, double),
                             const py::arg_v& option, const char* doc) {
    module.def(
        name,
        [name, function](handle input, handle number) {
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
        [name, function](handle input, handle first, handle second) {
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
        [name, function](handle input, handle dim) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          return function(
              x, py::isinstance<py::str>(dim) ? x.axis(std::string(py::str(dim))) : read.axis(dim));
        },
        "input"_a, "dim"_a = -1, doc);
  };
  by_axis("softmax", nn::softmax, "exp(input) over its sum along one axis, safe from overflow.");
  by_axis("log_softmax", nn::log_softmax, "log(softmax(input)), safe from overflow.");
  by_axis("glu", nn::glu, "The first half along an axis, times the sigmoid of the second.");

  module.def(
      "gelu",
      [](handle input, handle approximate) {
        return nn::gelu(Arguments("gelu").tensor(input),
                        static_cast<nn::GeluApproximation>(
                            choice("gelu", "approximate", approximate, {"none", "tanh"})));
      },
      "input"_a, "approximate"_a = "none", "The input times its standard normal distribution.");
}

void bind_layers(py::module_& module) {
  module.def(
      "linear",
      [](handle input, handle weight, handle bias) {
        const Arguments read("linear", {input, weight, bias});
        return nn::linear(read.tensor(input), read.tensor(weight), read.optional_tensor(bias));
      },
      "input"_a, "weight"_a, or_none("bias"), "input @ weight.T + bias.");
  module.def(
      "embedding",
      [](handle input, handle weight, handle padding_idx) {
        const Arguments read("embedding", {input, weight});
        return nn::embedding(read.tensor(input), read.tensor(weight),
                             optional_integer(read, padding_idx));
      },
      "input"_a, "weight"_a, or_none("padding_idx"),
      "The rows of weight that the input numbers. Row padding_idx gets no gradient.");
  module.def(
      "one_hot",
      [](handle tensor, handle classes) {
        const Arguments read("one_hot");
        return nn::one_hot(read.tensor(tensor), read.size(classes));
      },
      "tensor"_a, "num_classes"_a = -1,
      "int64, with a 1 at each class along a new last axis. With -1, reads the largest class.");
  module.def(
      "dropout",
      [](handle input, handle p, bool training, handle key) {
        const Arguments read("dropout", {input, key});
        return nn::dropout(read.tensor(input), read.real(p), training, read.optional_tensor(key));
      },
      "input"_a, "p"_a = 0.5, "training"_a = true, py::kw_only(), or_none("key"),
      "Zeroes each cell with probability p, and divides the rest by 1 - p. Training needs a key.");
  module.def(
      "rope",
      [](handle input, handle offset, handle positions, handle base, handle frequencies,
         bool interleaved) {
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
      [](handle query, handle key, handle value, handle mask, handle dropout_p, bool is_causal,
         handle scale, bool enable_gqa, handle offset, handle window, handle dropout_key) {
        const Arguments read("scaled_dot_product_attention", {query, key, value, mask});
        return nn::scaled_dot_product_attention(
            read.tensor(query), read.tensor(key), read.tensor(value),
            {read.optional_tensor(mask), is_causal, optional_real(read, scale), enable_gqa,
             read.operand(offset), optional_integer(read, window), read.real(dropout_p),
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
      [](handle input, handle shape, handle weight, handle bias, handle eps) {
        const Arguments read("layer_norm", {input, weight, bias});
        return nn::layer_norm(read.tensor(input), read.shape(shape), read.optional_tensor(weight),
                              read.optional_tensor(bias), read.real(eps));
      },
      "input"_a, "normalized_shape"_a, or_none("weight"), or_none("bias"), "eps"_a = 1e-5,
      "Normalises over the last axes, whose sizes are normalized_shape.");
  module.def(
      "rms_norm",
      [](handle input, handle shape, handle weight, handle eps) {
        const Arguments read("rms_norm", {input, weight});
        return nn::rms_norm(read.tensor(input), read.shape(shape), read.optional_tensor(weight),
                            optional_real(read, eps));
      },
      "input"_a, "normalized_shape"_a, or_none("weight"), or_none("eps"),
      "Divides by the root mean square of the last axes, whose sizes are normalized_shape.");
  module.def(
      "group_norm",
      [](handle input, handle groups, handle weight, handle bias, handle eps) {
        const Arguments read("group_norm", {input, weight, bias});
        return nn::group_norm(read.tensor(input), read.integer(groups),
                              read.optional_tensor(weight), read.optional_tensor(bias),
                              read.real(eps));
      },
      "input"_a, "num_groups"_a, or_none("weight"), or_none("bias"), "eps"_a = 1e-5,
      "Normalises each group of channels of each sample of (batch, channels, ...).");

  const auto by_channel = [](const char* name, decltype(&nn::batch_norm) normalize) {
    return [name, normalize](handle input, handle mean, handle variance, handle weight, handle bias,
                             bool measures, handle momentum, handle eps) {
      const Arguments read(name, {input, mean, variance, weight, bias});
      std::optional<Tensor> converted[2];
      return normalize(read.tensor(input), running(read, mean, measures, converted[0]),
                       running(read, variance, measures, converted[1]),
                       read.optional_tensor(weight), read.optional_tensor(bias), measures,
                       read.real(momentum), read.real(eps));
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

void bind_convolutions(py::module_& module) {
  const auto plain = [&](const char* name, decltype(&nn::conv1d) convolve, const char* doc) {
    module.def(
        name,
        [name, convolve](handle input, handle weight, handle bias, handle stride, handle padding,
                         handle dilation, handle groups) {
          const Arguments read(name, {input, weight, bias});
          const bool is_word = py::isinstance<py::str>(padding);
          return convolve(read.tensor(input), read.tensor(weight), read.optional_tensor(bias),
                          {read.integers(stride), is_word ? nn::PerAxis{0} : read.integers(padding),
                           read.integers(dilation), read.integer(groups),
                           is_word && choice(name, "padding", padding, {"valid", "same"}) == 1});
        },
        "input"_a, "weight"_a, or_none("bias"), "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1,
        "groups"_a = 1, doc);
  };
  plain("conv1d", nn::conv1d,
        "([batch,] channels, length) by (filters, channels / groups, length).");
  plain("conv2d", nn::conv2d,
        "([batch,] channels, height, width) by (filters, channels / groups, height, width).");

  const auto transposed = [&](const char* name, decltype(&nn::conv_transpose1d) convolve,
                              const char* doc) {
    module.def(
        name,
        [name, convolve](handle input, handle weight, handle bias, handle stride, handle padding,
                         handle output_padding, handle groups, handle dilation) {
          const Arguments read(name, {input, weight, bias});
          return convolve(
              read.tensor(input), read.tensor(weight), read.optional_tensor(bias),
              {read.integers(stride), read.integers(padding), read.integers(output_padding),
               read.integer(groups), read.integers(dilation)});
        },
        "input"_a, "weight"_a, or_none("bias"), "stride"_a = 1, "padding"_a = 0,
        "output_padding"_a = 0, "groups"_a = 1, "dilation"_a = 1, doc);
  };
  transposed("conv_transpose1d", nn::conv_transpose1d,
             "conv1d's gradient by its input. The weight is (channels, filters / groups, length).");
  transposed("conv_transpose2d", nn::conv_transpose2d,
             "conv2d's gradient by its input. The weight is (channels, filters / groups, height, "
             "width).");
}

nn::PerAxis pool_stride(const Arguments& read, handle stride) {
  return stride.is_none() ? nn::PerAxis() : read.integers(stride);
}

void bind_pools(py::module_& module) {
  for (const auto& [name, pool] :
       {std::pair("max_pool1d", &nn::max_pool1d), std::pair("max_pool2d", &nn::max_pool2d)}) {
    module.def(
        name,
        [name, pool](handle input, handle kernel_size, handle stride, handle padding,
                     handle dilation, bool ceil_mode) {
          const Arguments read(name);
          return pool(read.tensor(input), read.integers(kernel_size),
                      {pool_stride(read, stride), read.integers(padding), read.integers(dilation),
                       ceil_mode});
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "dilation"_a = 1,
        "ceil_mode"_a = false, "The largest of each window. The stride defaults to its size.");
  }
  for (const auto& [name, pool] :
       {std::pair("avg_pool1d", &nn::avg_pool1d), std::pair("avg_pool2d", &nn::avg_pool2d)}) {
    module.def(
        name,
        [name, pool](handle input, handle kernel_size, handle stride, handle padding,
                     bool ceil_mode, bool count_include_pad, handle divisor) {
          const Arguments read(name);
          return pool(read.tensor(input), read.integers(kernel_size),
                      {pool_stride(read, stride), read.integers(padding), ceil_mode,
                       count_include_pad, optional_integer(read, divisor)});
        },
        "input"_a, "kernel_size"_a, or_none("stride"), "padding"_a = 0, "ceil_mode"_a = false,
        "count_include_pad"_a = true, or_none("divisor_override"),
        "The mean of each window. The stride defaults to its size.");
  }
  for (const auto& [name, pool] : {std::pair("adaptive_max_pool1d", &nn::adaptive_max_pool1d),
                                   std::pair("adaptive_max_pool2d", &nn::adaptive_max_pool2d),
                                   std::pair("adaptive_avg_pool1d", &nn::adaptive_avg_pool1d),
                                   std::pair("adaptive_avg_pool2d", &nn::adaptive_avg_pool2d)}) {
    module.def(
        name,
        [name, pool](handle input, handle output_size) {
          const Arguments read(name);
          const Tensor x = read.tensor(input);
          if (!is_sequence(output_size)) return pool(x, read.shape(output_size));
          Shape sizes;
          int axis = x.ndim() - static_cast<int>(py::len(output_size));
          for (const handle size : output_size) {
            sizes.push_back(size.is_none() && axis >= 0 ? x.shape(axis) : read.size(size));
            ++axis;
          }
          return pool(x, sizes);
        },
        "input"_a, "output_size"_a,
        "Pools over whatever windows give output_size, in which None keeps the input's size.");
  }
}

void bind_losses(py::module_& module) {
  module.def(
      "cross_entropy",
      [](handle input, handle target, handle weight, handle ignore_index, handle reduction,
         handle smoothing) {
        const Arguments read("cross_entropy", {input, target, weight});
        return nn::cross_entropy(read.tensor(input), read.tensor(target),
                                 {read.optional_tensor(weight), read.integer(ignore_index),
                                  reduction_of("cross_entropy", reduction)},
                                 read.real(smoothing));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean", "label_smoothing"_a = 0.0,
      "Of logits, (classes,) or (batch, classes, ...), and class numbers or probabilities.");
  module.def(
      "nll_loss",
      [](handle input, handle target, handle weight, handle ignore_index, handle reduction) {
        const Arguments read("nll_loss", {input, target, weight});
        return nn::nll_loss(read.tensor(input), read.tensor(target),
                            {read.optional_tensor(weight), read.integer(ignore_index),
                             reduction_of("nll_loss", reduction)});
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean",
      "Minus the log-probability that the input gives each target's class.");
  module.def(
      "mse_loss",
      [](handle input, handle target, handle reduction) {
        const Arguments read("mse_loss", {input, target});
        return nn::mse_loss(read.tensor(input), read.tensor(target),
                            reduction_of("mse_loss", reduction));
      },
      "input"_a, "target"_a, py::kw_only(), "reduction"_a = "mean",
      "The squared differences of two tensors of one shape.");
  module.def(
      "binary_cross_entropy",
      [](handle input, handle target, handle weight, handle reduction) {
        const Arguments read("binary_cross_entropy", {input, target, weight});
        return nn::binary_cross_entropy(read.tensor(input), read.tensor(target),
                                        read.optional_tensor(weight),
                                        reduction_of("binary_cross_entropy", reduction));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "reduction"_a = "mean",
      "Of probabilities. No logarithm counts as less than -100.");
  module.def(
      "binary_cross_entropy_with_logits",
      [](handle input, handle target, handle weight, handle reduction, handle pos_weight) {
        constexpr std::string_view kName = "binary_cross_entropy_with_logits";
        const Arguments read(kName, {input, target, weight, pos_weight});
        return nn::binary_cross_entropy_with_logits(
            read.tensor(input), read.tensor(target), read.optional_tensor(weight),
            reduction_of(kName, reduction), read.optional_tensor(pos_weight));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "reduction"_a = "mean",
      or_none("pos_weight"), "binary_cross_entropy of sigmoid(input), safe from overflow.");
}

nn::SGD sgd_of(const Arguments& read, handle self) {
  return {read.real(self.attr("lr")), read.real(self.attr("momentum")),
          read.real(self.attr("dampening")), read.real(self.attr("weight_decay")),
          py::bool_(self.attr("nesterov"))};
}

nn::AdamW adamw_of(const Arguments& read, handle self) {
  const py::object betas = self.attr("betas");
  if (!is_sequence(betas) || py::len(betas) != 2) read.refuse(betas, "a pair of betas");
  return {read.real(self.attr("lr")),
          {read.real(betas[py::int_(0)]), read.real(betas[py::int_(1)])},
          read.real(self.attr("eps")),
          read.real(self.attr("weight_decay"))};
}

/// The step, and then a tuple for each moment.
py::list to_list(nn::OptimizerState state) {
  py::list parts;
  parts.append(state.step);
  for (std::vector<Tensor>& moment : state.moments) parts.append(to_python(std::move(moment)));
  return parts;
}

/// Over flat lists, for the classes in `_optimizers.py`.
template <class Optimizer>
void bind_optimizer(py::module_& module, const char* name, const char* suffix,
                    Optimizer (*convert)(const Arguments&, handle)) {
  module.def(message("_init_", suffix).c_str(), [name, convert](handle self, handle params) {
    const Arguments read(name, {params});
    return to_list(convert(read, self).init(read.tensors(params)));
  });
  module.def(
      message("_update_", suffix).c_str(), [name, convert](handle self, handle params, handle grads,
                                                           handle step, handle moments, handle lr) {
        const Arguments read(name, {params});
        nn::OptimizerState state{read.tensor(step)};
        for (const handle moment : moments) state.moments.push_back(read.tensors(moment));
        nn::OptimizerUpdate next =
            convert(read, self)
                .update(read.tensors(params), read.tensors(grads), state,
                        lr.is_none() ? std::nullopt : std::optional(read.operand(lr)));
        return py::make_tuple(to_python(std::move(next.params)), to_list(std::move(next.state)));
      });
}

}  // namespace

void bind_nn(py::module_& module) {
  bind_activations(module);
  bind_layers(module);
  bind_norms(module);
  bind_convolutions(module);
  bind_pools(module);
  bind_losses(module);
  bind_optimizer(module, "SGD", "sgd", sgd_of);
  bind_optimizer(module, "AdamW", "adamw", adamw_of);
}

}  // namespace quorem::python
