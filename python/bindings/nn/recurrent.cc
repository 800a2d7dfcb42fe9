#include <functional>
#include <optional>

#include "python/bindings/arguments.h"
#include "quorem/nn.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;

using StateLike = Hint<"_Tensor | None">;
using ActivationsLike = Hint<"Sequence[Callable[[Tensor], Tensor]]">;

std::function<Tensor(const Tensor&)> activation_of(const Arguments& read, handle function) {
  if (PyCallable_Check(function.ptr()) == 0) read.refuse(function, "a function of a tensor");
  return [&read, held = py::reinterpret_borrow<py::object>(function)](const Tensor& x) {
    return read.tensor(held(x));
  };
}

nn::RecurrentWeights recurrent_weights(const Arguments& read, handle weight_ih, handle weight_hh,
                                       handle bias_ih, handle bias_hh) {
  return {read.tensor(weight_ih), read.tensor(weight_hh), read.optional_tensor(bias_ih),
          read.optional_tensor(bias_hh)};
}

nn::RecurrentOptions recurrent_options(const Arguments& read, bool batch_first, bool reverse,
                                       handle lengths, handle activations) {
  nn::RecurrentOptions options{
      .batch_first = batch_first, .reverse = reverse, .lengths = read.optional_tensor(lengths)};
  if (activations.is_none()) return options;
  if (!is_sequence(activations)) read.refuse(activations, "a sequence of functions");
  for (const handle each : activations) options.activations.push_back(activation_of(read, each));
  return options;
}

}  // namespace

void bind_recurrent(py::module_& module) {
  module.def(
      "rnn",
      [](TensorLike input, StateLike hx, TensorLike weight_ih, TensorLike weight_hh,
         TensorLike bias_ih, TensorLike bias_hh,
         Hint<"Literal['tanh', 'relu'] | Callable[[Tensor], Tensor]"> nonlinearity,
         bool batch_first, bool reverse, TensorLike lengths) {
        const Arguments read("rnn", {input, weight_ih, weight_hh});
        auto options = recurrent_options(read, batch_first, reverse, lengths, py::none());
        if (!py::isinstance<py::str>(nonlinearity)) {
          options.activations = {activation_of(read, nonlinearity)};
        } else if (read.choice("nonlinearity", nonlinearity, {"tanh", "relu"}) == 1) {
          options.activations = {nn::relu};
        }
        const auto [output, states] =
            nn::rnn(read.tensor(input), read.optional_tensor(hx),
                    recurrent_weights(read, weight_ih, weight_hh, bias_ih, bias_hh), options);
        return py::make_tuple(output, states[0]);
      },
      "input"_a, "hx"_a, "weight_ih"_a, "weight_hh"_a, or_none("bias_ih"), or_none("bias_hh"),
      py::kw_only(), "nonlinearity"_a = "tanh", "batch_first"_a = false, "reverse"_a = false,
      or_none("lengths"), Stub{"-> tuple[Tensor, Tensor]"},
      "One Elman layer over (time, [batch,] features), from the state hx, or from zeros for None. "
      "Returns the state after each step, and the last.");

  module.def(
      "gru",
      [](TensorLike input, StateLike hx, TensorLike weight_ih, TensorLike weight_hh,
         TensorLike bias_ih, TensorLike bias_hh, bool linear_before_reset,
         ActivationsLike activations, bool batch_first, bool reverse, TensorLike lengths) {
        const Arguments read("gru", {input, weight_ih, weight_hh});
        const auto [output, states] =
            nn::gru(read.tensor(input), read.optional_tensor(hx),
                    recurrent_weights(read, weight_ih, weight_hh, bias_ih, bias_hh),
                    recurrent_options(read, batch_first, reverse, lengths, activations),
                    linear_before_reset);
        return py::make_tuple(output, states[0]);
      },
      "input"_a, "hx"_a, "weight_ih"_a, "weight_hh"_a, or_none("bias_ih"), or_none("bias_hh"),
      py::kw_only(), "linear_before_reset"_a = true, or_none("activations"),
      "batch_first"_a = false, "reverse"_a = false, or_none("lengths"),
      Stub{"-> tuple[Tensor, Tensor]"},
      "As rnn, with gated recurrent units. The weights stack the reset, update and new gates.");

  module.def(
      "lstm",
      [](TensorLike input, Hint<"Sequence[_Tensor | None] | None"> hx, TensorLike weight_ih,
         TensorLike weight_hh, TensorLike bias_ih, TensorLike bias_hh, TensorLike weight_hr,
         TensorLike peepholes, bool input_forget, ActivationsLike activations, bool batch_first,
         bool reverse, TensorLike lengths) {
        const Arguments read("lstm", {input, weight_ih, weight_hh});
        if (!hx.is_none() && (!is_sequence(hx) || py::len(hx) != 2)) {
          read.refuse(hx, "a pair of a hidden state and a cell, or None");
        }
        const auto state = [&](int k) {
          return hx.is_none() ? std::nullopt : read.optional_tensor(py::object(hx[py::int_(k)]));
        };
        const auto [output, states] = nn::lstm(
            read.tensor(input), state(0), state(1),
            recurrent_weights(read, weight_ih, weight_hh, bias_ih, bias_hh),
            recurrent_options(read, batch_first, reverse, lengths, activations),
            {read.optional_tensor(weight_hr), read.optional_tensor(peepholes), input_forget});
        return py::make_tuple(output, to_python(states));
      },
      "input"_a, "hx"_a, "weight_ih"_a, "weight_hh"_a, or_none("bias_ih"), or_none("bias_hh"),
      py::kw_only(), or_none("weight_hr"), or_none("peepholes"), "input_forget"_a = false,
      or_none("activations"), "batch_first"_a = false, "reverse"_a = false, or_none("lengths"),
      Stub{"-> tuple[Tensor, tuple[Tensor, Tensor]]"},
      "As rnn, with long short-term memory, whose state is a pair of a hidden state and a cell. "
      "The weights stack the input, forget, cell and output gates.");
}

}  // namespace quorem::python
