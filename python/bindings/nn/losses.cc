#include <optional>
#include <vector>

#include "core/tensor/operation_scope.h"
#include "core/tensor/promotion.h"
#include "python/bindings/arguments.h"
#include "quorem/creation.h"
#include "quorem/manipulation.h"
#include "quorem/nn.h"

namespace quorem::python {
namespace {

using py::literals::operator""_a;
using py::handle;
using ReductionLike = Hint<"Literal['none', 'mean', 'sum']">;

nn::Reduction reduction_of(const Arguments& read, handle given) {
  return static_cast<nn::Reduction>(read.choice("reduction", given, {"none", "mean", "sum"}));
}

void bind_plain_loss(py::module_& module, const char* name, decltype(&nn::l1_loss) loss,
                     const char* doc) {
  module.def(
      name,
      [name, loss](TensorLike input, TensorLike target, ReductionLike reduction) {
        const Arguments read(name, {input, target});
        return loss(read.tensor(input), read.tensor(target), reduction_of(read, reduction));
      },
      "input"_a, "target"_a, py::kw_only(), "reduction"_a = "mean", doc);
}

void bind_regression_losses(py::module_& module) {
  bind_plain_loss(module, "mse_loss", nn::mse_loss,
                  "The squared differences of two tensors of one shape.");
  bind_plain_loss(module, "l1_loss", nn::l1_loss,
                  "The absolute differences of two tensors of one shape.");
  module.def(
      "huber_loss",
      [](TensorLike input, TensorLike target, ReductionLike reduction, FloatLike delta) {
        const Arguments read("huber_loss", {input, target});
        return nn::huber_loss(read.tensor(input), read.tensor(target),
                              reduction_of(read, reduction), read.real(delta));
      },
      "input"_a, "target"_a, "reduction"_a = "mean", "delta"_a = 1.0,
      "Half the squared difference up to `delta`, and its tangent beyond.");
  module.def(
      "smooth_l1_loss",
      [](TensorLike input, TensorLike target, ReductionLike reduction, FloatLike beta) {
        const Arguments read("smooth_l1_loss", {input, target});
        return nn::smooth_l1_loss(read.tensor(input), read.tensor(target),
                                  reduction_of(read, reduction), read.real(beta));
      },
      "input"_a, "target"_a, py::kw_only(), "reduction"_a = "mean", "beta"_a = 1.0,
      "`huber_loss` over `beta`, or `l1_loss` if that is 0.");
}

void bind_likelihood_losses(py::module_& module) {
  module.def(
      "kl_div",
      [](TensorLike input, TensorLike target,
         Hint<"Literal['none', 'mean', 'sum', 'batchmean']"> reduction, bool log_target) {
        const Arguments read("kl_div", {input, target});
        const size_t how =
            read.choice("reduction", reduction, {"none", "mean", "sum", "batchmean"});
        return nn::kl_div(read.tensor(input), read.tensor(target), static_cast<nn::Reduction>(how),
                          log_target);
      },
      "input"_a, "target"_a, py::kw_only(), "reduction"_a = "mean", "log_target"_a = false,
      "Of log-probabilities and probabilities. 'batchmean' gives the mean divergence of a batch, "
      "where 'mean' also divides by the number of classes.");
  module.def(
      "poisson_nll_loss",
      [](TensorLike input, TensorLike target, bool log_input, bool full, FloatLike eps,
         ReductionLike reduction) {
        const Arguments read("poisson_nll_loss", {input, target});
        return nn::poisson_nll_loss(read.tensor(input), read.tensor(target), log_input, full,
                                    read.real(eps), reduction_of(read, reduction));
      },
      "input"_a, "target"_a, "log_input"_a = true, "full"_a = false, py::kw_only(), "eps"_a = 1e-8,
      "reduction"_a = "mean",
      "Of a rate or its logarithm, and counts. `full` adds Stirling's term for log(target!).");
  module.def(
      "gaussian_nll_loss",
      [](TensorLike input, TensorLike target, TensorLike var, bool full, FloatLike eps,
         ReductionLike reduction) {
        const Arguments read("gaussian_nll_loss", {input, target, var});
        const Tensor means = read.tensor(input);
        const std::optional<Scalar> number = read.try_scalar(var);
        const Tensor variance =
            number ? full_like(means, *number, ops::floating(means.dtype())) : read.tensor(var);
        return nn::gaussian_nll_loss(means, read.tensor(target), variance, full, read.real(eps),
                                     reduction_of(read, reduction));
      },
      "input"_a, "target"_a, "var"_a, "full"_a = false, "eps"_a = 1e-6, "reduction"_a = "mean",
      "Of means, samples and variances. A variance counts as at least `eps`, and a negative one "
      "gives NaN. `full` adds the constant term.");
}

void bind_margin_losses(py::module_& module) {
  bind_plain_loss(module, "soft_margin_loss", nn::soft_margin_loss,
                  "log(1 + exp(-target * input)), for targets of 1 and -1.");
  module.def(
      "hinge_embedding_loss",
      [](TensorLike input, TensorLike target, FloatLike margin, ReductionLike reduction) {
        const Arguments read("hinge_embedding_loss", {input, target});
        return nn::hinge_embedding_loss(read.tensor(input), read.tensor(target), read.real(margin),
                                        reduction_of(read, reduction));
      },
      "input"_a, "target"_a, "margin"_a = 1.0, py::kw_only(), "reduction"_a = "mean",
      "The input where the target is 1, and how far it falls short of `margin` where that is -1.");
  const auto of_pairs = [&](const char* name, decltype(&nn::margin_ranking_loss) loss,
                            const char* doc) {
    module.def(
        name,
        [name, loss](TensorLike input1, TensorLike input2, TensorLike target, FloatLike margin,
                     ReductionLike reduction) {
          const Arguments read(name, {input1, input2, target});
          return loss(read.tensor(input1), read.tensor(input2), read.tensor(target),
                      read.real(margin), reduction_of(read, reduction));
        },
        "input1"_a, "input2"_a, "target"_a, "margin"_a = 0.0, py::kw_only(), "reduction"_a = "mean",
        doc);
  };
  of_pairs("margin_ranking_loss", nn::margin_ranking_loss,
           "How far target * (input1 - input2) falls short of `margin`.");
  of_pairs("cosine_embedding_loss", nn::cosine_embedding_loss,
           "Of the cosine of two rows: 1 less it for a target of 1, and its excess over `margin` "
           "for -1.");
  module.def(
      "triplet_margin_loss",
      [](TensorLike anchor, TensorLike positive, TensorLike negative, FloatLike margin, FloatLike p,
         FloatLike eps, bool swap, ReductionLike reduction) {
        const Arguments read("triplet_margin_loss", {anchor, positive, negative});
        return nn::triplet_margin_loss(read.tensor(anchor), read.tensor(positive),
                                       read.tensor(negative), read.real(margin), read.real(p),
                                       read.real(eps), swap, reduction_of(read, reduction));
      },
      "anchor"_a, "positive"_a, "negative"_a, "margin"_a = 1.0, "p"_a = 2, "eps"_a = 1e-6,
      "swap"_a = false, py::kw_only(), "reduction"_a = "mean",
      "How far the anchor's distance to the negative falls short of that to the positive plus "
      "`margin`.");
}

void bind_distances(py::module_& module) {
  module.def(
      "normalize",
      [](TensorLike input, FloatLike p, AxesLike dim, FloatLike eps) {
        const Arguments read("normalize");
        return nn::normalize(read.tensor(input), read.real(p), read.axes(dim), read.real(eps));
      },
      "input"_a, "p"_a = 2.0, "dim"_a = 1, "eps"_a = 1e-12,
      "Divides by the p-norm along `dim`, or by `eps` if that is greater.");
  module.def(
      "cosine_similarity",
      [](TensorLike x1, TensorLike x2, AxisLike dim, FloatLike eps) {
        const ops::OperationScope scope("cosine_similarity");
        const Arguments read("cosine_similarity", {x1, x2});
        const std::vector<Tensor> both = broadcast_arrays({read.tensor(x1), read.tensor(x2)});
        return nn::cosine_similarity(both[0], both[1], read.axis_of(both[0], dim), read.real(eps));
      },
      "x1"_a, "x2"_a, "dim"_a = 1, "eps"_a = 1e-8,
      "The two broadcast. Neither norm counts as less than `eps`.");
  module.def(
      "pairwise_distance",
      [](TensorLike x1, TensorLike x2, FloatLike p, FloatLike eps, bool keepdim) {
        const Arguments read("pairwise_distance", {x1, x2});
        return nn::pairwise_distance(read.tensor(x1), read.tensor(x2), read.real(p), read.real(eps),
                                     keepdim);
      },
      "x1"_a, "x2"_a, "p"_a = 2.0, "eps"_a = 1e-6, "keepdim"_a = false,
      "The p-norm of x1 - x2 + eps along the last axis.");
}

}  // namespace

void bind_losses(py::module_& module) {
  bind_regression_losses(module);
  bind_likelihood_losses(module);
  bind_margin_losses(module);
  bind_distances(module);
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
