#include "core/tensor/effects.h"

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>
#include <variant>

#include "core/runtime/graph/node.h"
#include "core/tensor/control.h"
#include "core/tensor/evaluation.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"
#include "symbolic/process/interruption.h"

namespace quorem::effects {

struct Effect {
  struct Nested {
    graph::Control control;
    std::vector<List> inner;
    Device device;
  };
  struct Mapped {
    List inner;
    std::vector<bool> is_mapped;
    Size count;
  };

  std::variant<Callback, Nested, Mapped> action;
  size_t arity = 0;
};

namespace {

thread_local Collector* innermost_collector = nullptr;

Effects single(decltype(Effect::action) action, std::vector<Tensor> operands) {
  for (Tensor& operand : operands) operand = operand.unnamed();
  return {{std::make_shared<const Effect>(Effect{std::move(action), operands.size()})},
          std::move(operands)};
}

class EffectRunner {
 public:
  EffectRunner(std::span<const Tensor> operands, const graph::Bindings& sizes)
      : operands_(operands), sizes_(sizes) {}

  void operator()(const Callback& callback) const {
    std::vector<Tensor> values;
    for (const Tensor& x : operands_) {
      const std::vector<int64_t> shape = evaluation::shape_of(x, sizes_);
      const Tensor stored =
          x.node()->is_realized() ? x : evaluation::evaluate({&x, 1}, sizes_).front();
      values.push_back(
          primitives::input(stored.node()->buffer(), x.dtype(), Shape(shape.begin(), shape.end())));
    }
    callback(values);
  }

  void operator()(const Effect::Mapped& mapped) const {
    std::vector<Tensor> example(operands_.begin(), operands_.end());
    for (int64_t row = 0; row < graph::evaluate(mapped.count, sizes_); ++row) {
      for (size_t k = 0; k < example.size(); ++k) {
        if (mapped.is_mapped[k]) example[k] = evaluation::row_of(operands_[k], row);
      }
      run(mapped.inner, example, sizes_);
    }
  }

  void operator()(const Effect::Nested& nested) const {
    const graph::Control& control = nested.control;
    std::vector<Tensor> inputs(operands_.begin(), operands_.end());
    const auto holds = [&] { return evaluation::scalar_of(inputs.front(), sizes_).bits != 0; };
    const auto take_step = [&](size_t body) {
      const std::vector<Tensor> outputs =
          evaluation::evaluate(control::call(*control.bodies[body], inputs, nested.device), sizes_);
      run(nested.inner[body], std::span(outputs).subspan(control.carries), sizes_);
      std::copy_n(outputs.begin(), control.carries, inputs.begin());
    };
    if (control.kind == graph::Control::Kind::Cond) return take_step(holds() ? 0 : 1);
    if (control.kind == graph::Control::Kind::While) {
      while (holds()) take_step(0);
      return;
    }
    const int64_t length = graph::evaluate(control.length, sizes_);
    for (int64_t step = 0; step < length; ++step) {
      for (int k = control.carries; k < control.carries + control.sliced; ++k) {
        inputs[k] = evaluation::row_of(operands_[k], control.reverse ? length - 1 - step : step);
      }
      take_step(0);
    }
  }

 private:
  std::span<const Tensor> operands_;
  const graph::Bindings& sizes_;
};

}  // namespace

Effects of_call(Callback callback, std::vector<Tensor> operands) {
  return single(std::move(callback), std::move(operands));
}

Effects of_control(graph::Control control, std::vector<List> inner, std::vector<Tensor> operands,
                   const Device& device) {
  return single(Effect::Nested{std::move(control), std::move(inner), device}, std::move(operands));
}

Effects of_map(Effects inner, std::vector<bool> is_mapped, const Size& count) {
  if (inner.list.empty()) return inner;
  return single(Effect::Mapped{std::move(inner.list), std::move(is_mapped), count},
                std::move(inner.operands));
}

void emit(Effects effects) {
  if (effects.list.empty()) return;
  if (Collector* collector = Collector::current()) {
    std::ranges::move(effects.list, std::back_inserter(collector->collected.list));
    std::ranges::move(effects.operands, std::back_inserter(collector->collected.operands));
    return;
  }
  reads::compute(effects.operands);
  // These copies are on no tape.
  for (Tensor& operand : effects.operands)
    operand = evaluation::evaluate({&operand, 1}, {}).front();
  run(effects.list, effects.operands, {});
}

void run(const List& list, std::span<const Tensor> operands, const graph::Bindings& sizes) {
  process::check_interruption();
  for (const std::shared_ptr<const Effect>& effect : list) {
    std::visit(EffectRunner(operands.first(effect->arity), sizes), effect->action);
    operands = operands.subspan(effect->arity);
  }
}

Collector::Collector() : outer_(std::exchange(innermost_collector, this)) {}
Collector::~Collector() { innermost_collector = outer_; }
Collector* Collector::current() { return innermost_collector; }

void emit_from(const List& list, std::vector<Tensor>& outputs) {
  auto first = outputs.end();
  for (const std::shared_ptr<const Effect>& effect : list) {
    first -= static_cast<ptrdiff_t>(effect->arity);
  }
  Effects effects{list, {first, outputs.end()}};
  outputs.erase(first, outputs.end());
  emit(std::move(effects));
}

}  // namespace quorem::effects
