#include <functional>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/nn/precision.h"
#include "core/tensor/checks.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "quorem/control_flow.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"
#include "quorem/symbolic/simplify.h"

namespace quorem::nn {
namespace {

using RecurrentStates = std::vector<Tensor>;
using GateFunction = std::function<Tensor(const Tensor&)>;

Tensor tanh_gate(const Tensor& x) { return tanh(x); }

/// What the recurrent layers share: their checks, the products of the inputs, which are made for
/// all steps at once, and the scan. It holds every tensor widened, with time first and a batch.
class RecurrentLayer {
 public:
  /// `dtype` is the promoted one of the layer's tensors beside the input and `weights`.
  RecurrentLayer(std::string_view name, int gates, const Tensor& input,
                 const RecurrentWeights& weights, const RecurrentOptions& options, DType dtype)
      : name_(name),
        options_(options),
        is_batched_(input.ndim() == 3),
        precision_(ops::promote(name, dtype,
                                common_dtype(name, input,
                                             {weights.weight_ih, weights.weight_hh, weights.bias_ih,
                                              weights.bias_hh}))),
        input_(precision_.widen(input)) {
    if (input.ndim() != 2 && !is_batched_) {
      throw ShapeError(message(ops::heading(name),
                               "the input must be (time, [batch,] features), not ", input.shape()));
    }
    if (!is_batched_) input_ = expand_dims(input_, 1);
    if (is_batched_ && options.batch_first) input_ = swapaxes(input_, 0, 1);
    const Shape& sizes = weights.weight_ih.shape();
    if (sizes.size() != 2 || !graph::provably_equal(symbolic::remainder(sizes[0], gates), 0)) {
      throw ShapeError(message(ops::heading(name), "weight_ih has shape ", sizes, ", but must be (",
                               gates, " * hidden, features)"));
    }
    hidden_ = symbolic::simplify(floor_divide(sizes[0], gates));
    std::optional<Tensor> bias;
    if (weights.bias_ih) bias = parameter("bias_ih", *weights.bias_ih, {sizes[0]});
    if (options.lengths) {
      is_live_ = live_steps(*options.lengths);
      // The padding may hold NaN, which would reach the weights' gradients.
      input_ = where(*is_live_, input_, 0);
    }
    input_ = linear(input_, parameter("weight_ih", weights.weight_ih, {sizes[0], input.shape(-1)}),
                    bias);
  }

  const Size& hidden() const { return hidden_; }

  /// Checks a weight's shape. Its roles are dropped, since the gates are slices of one axis.
  Tensor parameter(std::string_view what, const Tensor& x, const Shape& shape) const {
    require_shape(what, x, shape);
    return precision_.widen(x.unnamed());
  }

  /// The affine map from a hidden state of `width` to the gates.
  std::pair<Tensor, std::optional<Tensor>> recurrent_map(const RecurrentWeights& weights,
                                                         const Size& width) const {
    const Size& rows = input_.shape(2);
    std::optional<Tensor> bias;
    if (weights.bias_hh) bias = parameter("bias_hh", *weights.bias_hh, {rows});
    return {parameter("weight_hh", weights.weight_hh, {rows, width}), bias};
  }

  Tensor state(std::string_view what, const std::optional<Tensor>& x, const Size& width) const {
    const Shape shape = {input_.shape(1), width};
    if (!x) return zeros(shape, input_.dtype(), input_.device());
    require_shape(what, *x, is_batched_ ? shape : Shape{width});
    return precision_.widen(is_batched_ ? *x : expand_dims(*x));
  }

  std::vector<GateFunction> activations(std::vector<GateFunction> defaults) const {
    if (options_.activations.empty()) return defaults;
    if (options_.activations.size() != defaults.size()) {
      throw std::invalid_argument(message(ops::heading(name_), "takes ", defaults.size(),
                                          " activations, not ", options_.activations.size()));
    }
    return options_.activations;
  }

  /// Gates `first` up to `last` of those stacked along `axis`.
  Tensor gates(const Tensor& x, int first, int last, int axis) const {
    return primitives::narrow(x, axis, hidden_ * first, hidden_ * last);
  }
  Tensor gate(const Tensor& x, int number) const {
    return gates(x, number, number + 1, x.ndim() - 1);
  }

  /// `step` gives the next states, from the states and one step's products of the inputs.
  Recurrence run(
      const RecurrentStates& initial,
      const std::function<RecurrentStates(const RecurrentStates&, const Tensor&)>& step) const {
    std::vector<Tensor> rows = {input_};
    if (is_live_) rows.push_back(*is_live_);
    const auto body = [&](const RecurrentStates& states, const std::vector<Tensor>& row) {
      RecurrentStates next = step(states, row[0]);
      const Tensor output = is_live_ ? where(row[1], next[0], 0) : next[0];
      for (size_t k = 0; is_live_ && k < next.size(); ++k) {
        next[k] = where(row[1], next[k], states[k]);
      }
      return Scanned{next, {output}};
    };
    auto [states, outputs] = scan(body, initial, rows, {.reverse = options_.reverse});
    for (Tensor& each : states) each = precision_.round(is_batched_ ? each : squeeze(each, 0));
    const Tensor output = precision_.round(outputs[0]);
    if (!is_batched_) return {squeeze(output, 1), states};
    return {options_.batch_first ? swapaxes(output, 0, 1) : output, states};
  }

 private:
  void require_shape(std::string_view what, const Tensor& x, const Shape& shape) const {
    ops::common_device(name_, std::vector{input_, x});
    if (graph::provably_equal(x.shape(), shape)) return;
    throw ShapeError(
        message(ops::heading(name_), what, " has shape ", x.shape(), ", but must have ", shape));
  }

  /// Bools of shape (time, batch, 1).
  Tensor live_steps(const Tensor& lengths) const {
    if (!is_integer(lengths.dtype())) {
      throw DTypeError(
          message(ops::heading(name_), "lengths must be integers, not ", lengths.dtype()));
    }
    require_shape("lengths", lengths, is_batched_ ? Shape{input_.shape(1)} : Shape());
    const Shape shape = {input_.shape(0), input_.shape(1), 1};
    return primitives::coordinate(shape, 0, input_.device()) <
           expand_dims(lengths.astype(DType::Int64), -1);
  }

  std::string_view name_;
  const RecurrentOptions& options_;
  bool is_batched_;
  Precision precision_;
  /// Once constructed, its products with `weight_ih`.
  Tensor input_;
  Size hidden_;
  std::optional<Tensor> is_live_;
};

}  // namespace

Recurrence rnn(const Tensor& input, const std::optional<Tensor>& hidden,
               const RecurrentWeights& weights, const RecurrentOptions& options) {
  const ops::OperationScope scope("rnn");
  const RecurrentLayer layer("rnn", 1, input, weights, options,
                             common_dtype("rnn", input, {hidden}));
  const auto map = layer.recurrent_map(weights, layer.hidden());
  const GateFunction activate = layer.activations({tanh_gate})[0];
  return layer.run({layer.state("the state", hidden, layer.hidden())},
                   [&](const RecurrentStates& states, const Tensor& x) {
                     return RecurrentStates{activate(x + linear(states[0], map.first, map.second))};
                   });
}

Recurrence gru(const Tensor& input, const std::optional<Tensor>& hidden,
               const RecurrentWeights& weights, const RecurrentOptions& options,
               bool linear_before_reset) {
  const ops::OperationScope scope("gru");
  const RecurrentLayer layer("gru", 3, input, weights, options,
                             common_dtype("gru", input, {hidden}));
  const auto map = layer.recurrent_map(weights, layer.hidden());
  const std::vector<GateFunction> activate = layer.activations({sigmoid, tanh_gate});
  const auto products = [&](const Tensor& h, int first, int last) {
    std::optional<Tensor> bias;
    if (map.second) bias = layer.gates(*map.second, first, last, 0);
    return linear(h, layer.gates(map.first, first, last, 0), bias);
  };
  const auto step = [&](const RecurrentStates& states, const Tensor& x) {
    const Tensor& h = states[0];
    const Tensor y = products(h, 0, linear_before_reset ? 3 : 2);
    const Tensor reset = activate[0](layer.gate(x, 0) + layer.gate(y, 0));
    const Tensor update = activate[0](layer.gate(x, 1) + layer.gate(y, 1));
    const Tensor recalled =
        linear_before_reset ? reset * layer.gate(y, 2) : products(reset * h, 2, 3);
    return RecurrentStates{(1 - update) * activate[1](layer.gate(x, 2) + recalled) + update * h};
  };
  return layer.run({layer.state("the state", hidden, layer.hidden())}, step);
}

Recurrence lstm(const Tensor& input, const std::optional<Tensor>& hidden,
                const std::optional<Tensor>& cell, const RecurrentWeights& weights,
                const RecurrentOptions& options, const LstmOptions& variant) {
  const ops::OperationScope scope("lstm");
  const RecurrentLayer layer(
      "lstm", 4, input, weights, options,
      common_dtype("lstm", input, {hidden, cell, variant.weight_hr, variant.peepholes}));
  Size width = layer.hidden();
  std::optional<Tensor> projection;
  if (variant.weight_hr) {
    if (variant.weight_hr->ndim() > 0) width = variant.weight_hr->shape(0);
    projection = layer.parameter("weight_hr", *variant.weight_hr, {width, layer.hidden()});
  }
  std::optional<Tensor> peepholes;
  if (variant.peepholes) {
    peepholes = layer.parameter("peepholes", *variant.peepholes, {layer.hidden() * 3});
  }
  const auto map = layer.recurrent_map(weights, width);
  const std::vector<GateFunction> activate = layer.activations({sigmoid, tanh_gate, tanh_gate});
  const auto step = [&](const RecurrentStates& states, const Tensor& x) {
    const Tensor y = x + linear(states[0], map.first, map.second);
    const auto opening = [&](int gate, int peephole, const Tensor& c) {
      const Tensor own = layer.gate(y, gate);
      return activate[0](peepholes ? own + layer.gate(*peepholes, peephole) * c : own);
    };
    const Tensor written = opening(0, 0, states[1]);
    const Tensor kept = variant.input_forget ? 1 - written : opening(1, 1, states[1]);
    const Tensor c = kept * states[1] + written * activate[1](layer.gate(y, 2));
    const Tensor h = opening(3, 2, c) * activate[2](c);
    return RecurrentStates{projection ? linear(h, *projection) : h, c};
  };
  return layer.run({layer.state("the hidden state", hidden, width),
                    layer.state("the cell", cell, layer.hidden())},
                   step);
}

}  // namespace quorem::nn
