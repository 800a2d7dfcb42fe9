#include "core/transforms/batching/control.h"

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>
#include <variant>

#include "core/ir/sizes.h"
#include "core/tensor/primitives.h"
#include "quorem/creation.h"
#include "quorem/elementwise.h"
#include "quorem/manipulation.h"
#include "quorem/reductions.h"

namespace quorem::batching {
namespace {

using graph::Control;
using Flags = std::vector<bool>;

Flags batched_results(const Control& control, Flags& operands);

/// Which outputs depend on the inputs that are flagged.
Flags batched_outputs(const graph::Program& program, const Flags& inputs) {
  std::vector<Flags> flags;
  flags.reserve(program.steps.size());
  for (const graph::Step& step : program.steps) {
    Flags operands;
    for (const int operand : step.operands) operands.push_back(flags[operand].front());
    if (const auto* input = std::get_if<graph::Input>(&step.primitive)) {
      flags.push_back({inputs[input->number]});
    } else if (const auto* control = std::get_if<Control>(&step.primitive)) {
      flags.push_back(batched_results(*control, operands));
    } else if (const auto* result = std::get_if<graph::Result>(&step.primitive)) {
      flags.push_back({flags[step.operands[0]][result->number]});
    } else {
      flags.push_back({std::ranges::count(operands, true) != 0});
    }
  }
  Flags outputs;
  for (const int output : program.outputs) outputs.push_back(flags[output].front());
  return outputs;
}

/// Which results are batched. Also flags each carry that a step makes batched, as a fixed point.
Flags batched_results(const Control& control, Flags& operands) {
  while (true) {
    const bool diverges = control.kind != Control::Kind::Scan && operands[0];
    Flags results(control.bodies[0]->outputs.size(), diverges);
    for (const auto& body : control.bodies) {
      const Flags outputs = batched_outputs(*body, operands);
      for (size_t k = 0; k < results.size(); ++k) results[k] = results[k] || outputs[k];
    }
    bool has_grown = false;
    for (int k = 0; k < control.carries; ++k) {
      has_grown |= results[k] && !operands[k];
      operands[k] = results[k] = results[k] || operands[k];
    }
    if (!has_grown) return results;
  }
}

class ControlBatcher {
 public:
  ControlBatcher(const ControlUse& use, const Batch& batch, backends::Device& device)
      : use_(use), batch_(batch), device_(device), bare_(use.control) {
    bare_.bodies.clear();
    for (const Value& value : use.values) operands_.push_back(value.is_batched);
    results_ = batched_results(use.control, operands_);
  }

  std::vector<Value> run() const {
    const bool diverges = bare_.kind != Control::Kind::Scan && operands_[0];
    std::vector<Tensor> tensors;
    if (bare_.kind == Control::Kind::Cond) {
      tensors = diverges ? both_branches() : one_branch();
    } else {
      tensors = diverges ? masked_loop() : loop();
    }
    std::vector<Value> values;
    values.reserve(tensors.size());
    for (size_t k = 0; k < tensors.size(); ++k) values.push_back({tensors[k], results_[k]});
    return values;
  }

 private:
  /// The carries and the sliced operands.
  size_t passed() const { return bare_.carries + bare_.sliced; }

  /// The graph of a body. That which a tape recorded also tells which custom rules it has.
  control::Body body_of(size_t number) const {
    if (use_.record != nullptr) return use_.record->bodies[number];
    const graph::BodyScope scope;
    control::Body body{.epoch = scope.epoch()};
    std::vector<Tensor> inputs = use_.operands;
    for (size_t k = 0; k < passed(); ++k) {
      const Shape& shape = inputs[k].shape();
      const int dropped = std::cmp_less(k, bare_.carries) ? 0 : 1;
      inputs[k] = body.arguments.emplace_back(control::placeholder(
          inputs[k].dtype(), Shape(shape.begin() + dropped, shape.end()), device_));
    }
    body.results = control::call(*use_.control.bodies[number], inputs, device_);
    return body;
  }

  /// Makes a body again for the batch, with `arguments` for its placeholders.
  std::vector<Tensor> call_body(size_t number, std::span<const Tensor> arguments, Batch batch,
                                const std::vector<std::shared_ptr<gradients::Tape>>& tapes) const {
    const control::Body body = body_of(number);
    const auto batcher = std::make_shared<Batcher>(std::move(batch), body.epoch, /*is_body=*/true);
    for (size_t k = 0; k < use_.operands.size(); ++k) {
      if (k < passed()) {
        batcher->define(body.arguments[k], {arguments[k], operands_[k]});
      } else {
        batcher->define(use_.operands[k], use_.values[k]);
      }
    }
    std::vector<TapeLink> links;
    links.reserve(tapes.size());
    for (const auto& tape : tapes) links.push_back({body.tape, tape});
    std::vector<Tensor> results;
    for (const Value& value : batcher->run(body.results, std::move(links))) {
      const Tensor& example = body.results[results.size()];
      if (results_[results.size()]) {
        results.push_back(with_batch(value, batch_.size));
      } else if (!value.is_batched || graph::is_empty(example.shape())) {
        results.push_back(value.is_batched ? zeros_like(example) : value.tensor);
      } else {
        throw std::logic_error(
            "vmap: in a loop or a branch, a custom_vjp takes a mapped tensor, but its result does "
            "not depend on it");
      }
    }
    return results;
  }

  /// The same, as the body that this thread is tracing.
  std::vector<Tensor> trace_body(size_t number, std::span<const Tensor> arguments,
                                 Batch batch) const {
    std::vector<std::shared_ptr<gradients::Tape>> tapes;
    if (use_.record != nullptr) {
      for (std::shared_ptr<gradients::Tape>& tape : gradients::recording_tapes()) {
        if (tape->thread == std::this_thread::get_id()) tapes = {std::move(tape)};
      }
    }
    return call_body(number, arguments, std::move(batch), tapes);
  }

  Batch among(const Tensor& mask) const {
    return {batch_.size, batch_.active ? *batch_.active & mask : mask};
  }

  std::vector<Tensor> one_branch() const {
    const auto branch = [this](size_t number) -> control::Function {
      return [this, number](const auto& none) { return trace_body(number, none, batch_); };
    };
    return control::apply(bare_, {use_.values[0].tensor}, {branch(0), branch(1)});
  }

  std::vector<Tensor> both_branches() const {
    const Tensor& condition = use_.values[0].tensor;
    std::vector<Tensor> results = call_body(0, {}, among(condition), use_.tapes);
    const std::vector<Tensor> others = call_body(1, {}, among(logical_not(condition)), use_.tapes);
    for (size_t k = 0; k < results.size(); ++k) {
      results[k] = where(along_batch(condition, results[k].ndim()), results[k], others[k]);
    }
    return results;
  }

  /// The batch is the second axis of what a scan slices and stacks.
  std::vector<Tensor> first_values() const {
    std::vector<Tensor> operands;
    for (size_t k = 0; k < passed(); ++k) {
      const Value& value = use_.values[k];
      operands.push_back(operands_[k] ? with_batch(value, batch_.size) : value.tensor);
      if (operands_[k] && std::cmp_greater_equal(k, bare_.carries)) {
        operands[k] = swapaxes(operands[k], 0, 1);
      }
    }
    if (bare_.kind == Control::Kind::While && batch_.active) {
      operands[0] = operands[0] & (operands_[0] ? *batch_.active : any(*batch_.active));
    }
    return operands;
  }

  std::vector<Tensor> loop() const {
    const auto step = [this](const std::vector<Tensor>& x) { return trace_body(0, x, batch_); };
    std::vector<Tensor> results = control::apply(bare_, first_values(), {step});
    for (size_t k = bare_.carries; k < results.size(); ++k) {
      if (results_[k]) results[k] = swapaxes(results[k], 0, 1);
    }
    return results;
  }

  /// A new first carry says whether any example goes on. The others keep their last values.
  std::vector<Tensor> masked_loop() const {
    const auto with_condition = [](std::vector<Tensor> carries) {
      carries.insert(carries.begin(), any(carries.front()));
      return carries;
    };
    const auto step = [&](const std::vector<Tensor>& all) {
      const std::span<const Tensor> carries = std::span(all).subspan(1);
      std::vector<Tensor> next = trace_body(0, carries, {batch_.size, carries[0]});
      for (size_t k = 0; k < next.size(); ++k) {
        next[k] = where(along_batch(carries[0], next[k].ndim()), next[k], carries[k]);
      }
      return with_condition(std::move(next));
    };
    Control control = bare_;
    ++control.carries;
    std::vector<Tensor> results = control::apply(control, with_condition(first_values()), {step});
    results.erase(results.begin());
    return results;
  }

  const ControlUse& use_;
  const Batch& batch_;
  Device device_;
  Control bare_;
  /// Which are batched.
  Flags operands_;
  Flags results_;
};

}  // namespace

std::vector<Value> batch_control(const ControlUse& use, const Batch& batch,
                                 backends::Device& device) {
  return ControlBatcher(use, batch, device).run();
}

}  // namespace quorem::batching
