#include "quorem/optimizers.h"

#include <cmath>
#include <stdexcept>

#include "core/ir/message.h"
#include "core/ir/sizes.h"
#include "core/tensor/operation_scope.h"
#include "core/tensor/primitives.h"
#include "core/tensor/promotion.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/errors.h"

namespace quorem::nn {
namespace {

void require(bool holds, std::string_view name, std::string_view rule) {
  if (!holds) throw std::invalid_argument(message(name, ": ", rule));
}

void check(const SGD& sgd) {
  require(sgd.lr >= 0 && sgd.momentum >= 0 && sgd.weight_decay >= 0, "SGD",
          "lr, momentum and weight_decay must not be negative");
  require(!sgd.nesterov || (sgd.momentum > 0 && sgd.dampening == 0), "SGD",
          "nesterov needs a momentum, and no dampening");
}

void check_adam(std::string_view name, const auto& adam) {
  require(adam.lr >= 0 && adam.eps >= 0 && adam.weight_decay >= 0, name,
          "lr, eps and weight_decay must not be negative");
  for (const double beta : adam.betas) {
    require(beta >= 0 && beta < 1, name, "each of betas must be at least 0 and less than 1");
  }
}

void check_floats(std::string_view name, const std::vector<Tensor>& params) {
  for (size_t k = 0; k < params.size(); ++k) {
    if (!is_floating(params[k].dtype())) {
      throw DTypeError(message(ops::heading(name), "parameter ", k, " is ", params[k].dtype(),
                               "; leave out what is not a float"));
    }
  }
}

OptimizerState start(std::string_view name, const std::vector<Tensor>& params, size_t moments) {
  check_floats(name, params);
  OptimizerState state{zeros({}, DType::Int32, params.empty() ? Device() : params[0].device()),
                       std::vector<std::vector<Tensor>>(moments)};
  for (std::vector<Tensor>& moment : state.moments) {
    for (const Tensor& param : params) {
      moment.push_back(zeros_like(param, ops::accumulator(param.dtype())));
    }
  }
  return state;
}

void check_matches(std::string_view name, std::string_view what, const std::vector<Tensor>& tensors,
                   const std::vector<Tensor>& params) {
  if (tensors.size() != params.size()) {
    throw ShapeError(message(ops::heading(name), "there are ", params.size(), " parameters, but ",
                             tensors.size(), " of their ", what, "s"));
  }
  for (size_t k = 0; k < params.size(); ++k) {
    if (!graph::provably_equal(tensors[k].shape(), params[k].shape())) {
      throw ShapeError(message(ops::heading(name), "parameter ", k, " has shape ",
                               params[k].shape(), ", but its ", what, " has ", tensors[k].shape()));
    }
  }
}

/// The learning rate. A number always becomes a scalar argument, since ordinary arithmetic would
/// compile in 0 and 1, and so recompile when a schedule reaches them.
Tensor rate_for(std::string_view name, const Operand& rate, const Tensor& param) {
  if (const Tensor* tensor = rate.tensor()) {
    if (tensor->ndim() != 0) {
      throw ShapeError(
          message(ops::heading(name), "lr must be one number, but has shape ", tensor->shape()));
    }
    return tensor->astype(param.dtype());
  }
  const double value = ops::to_double(*rate.scalar());
  require(value >= 0, name, "lr must not be negative");
  return primitives::parameter(codegen::Literal::from_double(param.dtype(), value), param.device());
}

/// One parameter's part of an update, all in its accumulator's dtype.
struct Slot {
  Tensor param;
  Tensor grad;
  std::vector<Tensor> moments;
  Tensor rate;
  /// The number of this step, counted from 1.
  Tensor step;
};

/// `rule` changes a slot's parameter and moments.
template <class Rule>
OptimizerUpdate update_each(std::string_view name, const std::vector<Tensor>& params,
                            const std::vector<Tensor>& grads, const OptimizerState& state,
                            size_t moments, const Operand& rate, const Rule& rule) {
  const ops::OperationScope scope(name);
  check_floats(name, params);
  check_matches(name, "gradient", grads, params);
  require(state.moments.size() == moments && state.step.ndim() == 0, name,
          "the state is not this optimiser's; make it with init");
  for (const std::vector<Tensor>& moment : state.moments) {
    check_matches(name, "moment", moment, params);
  }
  OptimizerUpdate next{{}, {state.step + 1, std::vector<std::vector<Tensor>>(moments)}};
  for (size_t k = 0; k < params.size(); ++k) {
    const DType wide = ops::accumulator(params[k].dtype());
    const Tensor param = params[k].astype(wide);
    Slot slot{param,
              grads[k].astype(wide),
              {},
              rate_for(name, rate, param),
              next.state.step.astype(wide)};
    for (const auto& moment : state.moments) slot.moments.push_back(moment[k].astype(wide));
    rule(slot);
    // Results keep the parameter's roles, so that the next step has the same `jit` signature.
    const auto like_param = [&](const Tensor& x) { return Tensor(x.node(), params[k].roles()); };
    next.params.push_back(like_param(slot.param.astype(params[k].dtype())));
    for (size_t m = 0; m < moments; ++m) {
      next.state.moments[m].push_back(like_param(slot.moments[m]));
    }
  }
  return next;
}

/// `1 - beta^step`. Rounding a beta of 0.999 to float32 first would leave four digits of it.
Tensor bias_correction(double beta, const Tensor& step) {
  return -expm1(step * primitives::constant_like(step, std::log(beta)));
}

/// Updates the slot's moments, and gives what its parameter loses.
Tensor adam_step(Slot& slot, const std::array<double, 2>& betas, double eps) {
  Tensor& average = slot.moments[0];
  Tensor& squares = slot.moments[1];
  average = average * betas[0] + slot.grad * (1 - betas[0]);
  squares = squares * betas[1] + square(slot.grad) * (1 - betas[1]);
  const Tensor stride = slot.rate / bias_correction(betas[0], slot.step);
  const Tensor spread = sqrt(squares) * rsqrt(bias_correction(betas[1], slot.step)) + eps;
  return stride * average / spread;
}

}  // namespace

OptimizerState SGD::init(const std::vector<Tensor>& params) const {
  check(*this);
  return start("SGD", params, momentum == 0 ? 0 : 1);
}

OptimizerUpdate SGD::update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                            const OptimizerState& state,
                            const std::optional<Operand>& learning_rate) const {
  check(*this);
  const auto rule = [this](Slot& slot) {
    Tensor direction = weight_decay == 0 ? slot.grad : slot.grad + slot.param * weight_decay;
    for (Tensor& velocity : slot.moments) {
      const Tensor push = dampening == 0
                              ? direction
                              : where(slot.step == 1, direction, direction * (1 - dampening));
      velocity = velocity * momentum + push;
      direction = nesterov ? direction + velocity * momentum : velocity;
    }
    slot.param = slot.param - slot.rate * direction;
  };
  return update_each("SGD", params, grads, state, momentum == 0 ? 0 : 1, learning_rate.value_or(lr),
                     rule);
}

OptimizerState AdamW::init(const std::vector<Tensor>& params) const {
  check_adam("AdamW", *this);
  return start("AdamW", params, 2);
}

OptimizerUpdate AdamW::update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                              const OptimizerState& state,
                              const std::optional<Operand>& learning_rate) const {
  check_adam("AdamW", *this);
  const auto rule = [this](Slot& slot) {
    const Tensor change = adam_step(slot, betas, eps);
    slot.param = slot.param * (1 - slot.rate * weight_decay) - change;
  };
  return update_each("AdamW", params, grads, state, 2, learning_rate.value_or(lr), rule);
}

OptimizerState Adam::init(const std::vector<Tensor>& params) const {
  check_adam("Adam", *this);
  return start("Adam", params, 2);
}

OptimizerUpdate Adam::update(const std::vector<Tensor>& params, const std::vector<Tensor>& grads,
                             const OptimizerState& state,
                             const std::optional<Operand>& learning_rate) const {
  check_adam("Adam", *this);
  const auto rule = [this](Slot& slot) {
    if (weight_decay != 0) slot.grad = slot.grad + slot.param * weight_decay;
    slot.param = slot.param - adam_step(slot, betas, eps);
  };
  return update_each("Adam", params, grads, state, 2, learning_rate.value_or(lr), rule);
}

}  // namespace quorem::nn
