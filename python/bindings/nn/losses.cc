#include "python/bindings/arguments.h"
#include "quorem/nn.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;
using ReductionLike = Hint<"Literal['none', 'mean', 'sum']">;

nn::Reduction reduction_of(const Arguments& read, handle given) {
  return static_cast<nn::Reduction>(read.choice("reduction", given, {"none", "mean", "sum"}));
}

}  // namespace

void bind_losses(py::module_& module) {
  module.def(
      "cross_entropy",
      [](TensorLike input, TensorLike target, TensorLike weight, IntLike ignore_index,
         ReductionLike reduction, FloatLike smoothing) {
        const Arguments read("cross_entropy", {input, target, weight});
        return nn::cross_entropy(read.tensor(input), read.tensor(target),
                                 {read.optional_tensor(weight), read.integer(ignore_index),
                                  reduction_of(read, reduction)},
                                 read.real(smoothing));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean", "label_smoothing"_a = 0.0,
      "Of logits, (classes,) or (batch, classes, ...), and class numbers or probabilities.");
  module.def(
      "nll_loss",
      [](TensorLike input, TensorLike target, TensorLike weight, IntLike ignore_index,
         ReductionLike reduction) {
        const Arguments read("nll_loss", {input, target, weight});
        return nn::nll_loss(read.tensor(input), read.tensor(target),
                            {read.optional_tensor(weight), read.integer(ignore_index),
                             reduction_of(read, reduction)});
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "ignore_index"_a = -100,
      "reduction"_a = "mean",
      "Minus the log-probability that the input gives each target's class.");
  module.def(
      "mse_loss",
      [](TensorLike input, TensorLike target, ReductionLike reduction) {
        const Arguments read("mse_loss", {input, target});
        return nn::mse_loss(read.tensor(input), read.tensor(target), reduction_of(read, reduction));
      },
      "input"_a, "target"_a, py::kw_only(), "reduction"_a = "mean",
      "The squared differences of two tensors of one shape.");
  module.def(
      "binary_cross_entropy",
      [](TensorLike input, TensorLike target, TensorLike weight, ReductionLike reduction) {
        const Arguments read("binary_cross_entropy", {input, target, weight});
        return nn::binary_cross_entropy(read.tensor(input), read.tensor(target),
                                        read.optional_tensor(weight),
                                        reduction_of(read, reduction));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "reduction"_a = "mean",
      "Of probabilities. No logarithm counts as less than -100.");
  module.def(
      "binary_cross_entropy_with_logits",
      [](TensorLike input, TensorLike target, TensorLike weight, ReductionLike reduction,
         TensorLike pos_weight) {
        constexpr std::string_view kName = "binary_cross_entropy_with_logits";
        const Arguments read(kName, {input, target, weight, pos_weight});
        return nn::binary_cross_entropy_with_logits(
            read.tensor(input), read.tensor(target), read.optional_tensor(weight),
            reduction_of(read, reduction), read.optional_tensor(pos_weight));
      },
      "input"_a, "target"_a, or_none("weight"), py::kw_only(), "reduction"_a = "mean",
      or_none("pos_weight"), "binary_cross_entropy of sigmoid(input), safe from overflow.");
}

}  // namespace quorem::python
