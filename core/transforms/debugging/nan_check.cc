#include "core/transforms/debugging/nan_check.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "core/ir/message.h"
#include "core/ir/provenance.h"
#include "core/runtime/graph/node.h"
#include "core/tensor/evaluation.h"
#include "core/tensor/primitives.h"
#include "core/transforms/debugging/blame.h"
#include "quorem/debug.h"
#include "quorem/elementwise.h"
#include "quorem/reductions.h"
#include "symbolic/process/interruption.h"

namespace quorem::debugging {
namespace {

using graph::Control;
using Values = std::vector<Value>;

/// A chain of steps this long is stored, so that no plan and no recursion grows with the program.
constexpr int kDeepestPending = 32;
/// A broadcast with more elements than this is checked without being stored.
constexpr int64_t kMostStoredBroadcast = int64_t{1} << 22;

/// Whether a step is cheap to compute again for each of its users.
bool is_cheap(const graph::Step& step) {
  return step.operands.empty() || std::holds_alternative<graph::Move>(step.primitive) ||
         is_pointwise(step.primitive) || std::holds_alternative<graph::Decode>(step.primitive);
}

/// The rows that a scan stacks, gathered on the host.
class Stack {
 public:
  void set_row(int64_t row, int64_t rows, const Tensor& x, const graph::Bindings& sizes) {
    const size_t width = evaluation::count_of(x.shape(), sizes) * itemsize(x.dtype());
    bytes_.resize(rows * width);
    if (width > 0) x.node()->buffer()->read(std::span(bytes_).subspan(row * width, width));
  }

  bool is_empty() const { return bytes_.empty(); }

  Tensor on(backends::Device& device, DType dtype, Shape shape) const {
    backends::BufferPointer buffer = device.allocate(bytes_.size());
    if (!bytes_.empty()) buffer->write(bytes_);
    return primitives::input(std::move(buffer), dtype, std::move(shape));
  }

 private:
  std::vector<std::byte> bytes_;
};

class NanChecker {
 public:
  NanChecker(const planning::Run& run, bool blames_infinities)
      : run_(run), sizes_{run.program.sizes, run.parameters}, blamer_(sizes_, blames_infinities) {}

  void check() && {
    // What is made here is no part of the user's program.
    const graph::OriginScope scope(graph::OriginContext{.fixed = graph::intern({})});
    Values inputs;
    for (const graph::Step& step : run_.program.steps) {
      const auto* input = std::get_if<graph::Input>(&step.primitive);
      if (input == nullptr) continue;
      Value value{primitives::input(run_.inputs[input->number], step.dtype, step.shape)};
      value.is_result = true;
      value.follows_non_finite = has_non_finite(value.tensor);
      if (input->number >= std::ssize(inputs)) inputs.resize(input->number + 1, value);
      inputs[input->number] = std::move(value);
    }
    outputs_of(run_.program, inputs, "");
  }

 private:
  Values outputs_of(const graph::Program& program, const Values& inputs,
                    const std::string& context) {
    std::vector<int> uses(program.steps.size());
    for (const int output : program.outputs) ++uses[output];
    for (const graph::Step& step : program.steps) {
      for (const int operand : step.operands) ++uses[operand];
    }
    // A Control has several values, and every other step one, until its last use.
    std::vector<Values> values;
    values.reserve(program.steps.size());
    for (const graph::Step& step : program.steps) {
      process::check_interruption();
      const graph::Origin* origin = graph::origin_of(step.provenance, run_.origins);
      Values operands;
      const auto* result = std::get_if<graph::Result>(&step.primitive);
      for (const int operand : step.operands) {
        operands.push_back(values[operand][result != nullptr ? result->number : 0]);
        if (--uses[operand] == 0) values[operand].clear();
      }
      if (const auto* control = std::get_if<Control>(&step.primitive)) {
        values.push_back(results_of(*control, std::move(operands), origin, context));
        continue;
      }
      const auto* input = std::get_if<graph::Input>(&step.primitive);
      const bool passes_on =
          result != nullptr || std::holds_alternative<graph::StopGradient>(step.primitive);
      Value value = input != nullptr ? inputs[input->number]
                    : passes_on      ? operands.front()
                                     : apply({&step, origin, std::move(operands), context});
      if (graph::is_result(origin)) check_result(value, origin);
      values.push_back({std::move(value)});
    }
    Values outputs;
    outputs.reserve(program.outputs.size());
    for (const int output : program.outputs) outputs.push_back(values[output].front());
    return outputs;
  }

  Value apply(Computation computation) {
    const graph::Step& step = *computation.step;
    const Values& operands = computation.operands;
    std::vector<graph::NodePointer> nodes;
    nodes.reserve(operands.size());
    for (const Value& operand : operands) nodes.push_back(operand.tensor.node());
    const auto* parameter = std::get_if<graph::Parameter>(&step.primitive);
    const uint64_t bits = parameter != nullptr ? run_.parameters[parameter->slot] : 0;
    Value value = [&] {
      // An index out of range is reported from here, and needs its origin.
      const graph::OriginScope scope(computation.origin);
      return Value{Tensor(std::make_shared<graph::Node>(step.primitive, step.dtype, step.shape,
                                                        run_.device, std::move(nodes), bits))};
    }();

    for (const Value& operand : operands) value.depth = std::max(value.depth, operand.depth + 1);
    const bool grows = std::holds_alternative<graph::Move>(step.primitive) &&
                       count_of(value) > count_of(operands.front());
    value.is_broadcast = grows || std::holds_alternative<graph::Decode>(step.primitive) ||
                         (is_cheap(step) && std::ranges::all_of(operands, &Value::is_broadcast));
    if (is_inexact(step.dtype)) {
      const auto* constant = std::get_if<graph::Constant>(&step.primitive);
      const codegen::Literal number{real_dtype(step.dtype),
                                    constant != nullptr ? constant->literal.bits : bits};
      value.follows_non_finite = !std::isfinite(number.to_double()) ||
                                 std::ranges::any_of(operands, &Value::follows_non_finite);
      if (can_make_non_finite(step) || !std::ranges::all_of(operands, &Value::is_blameless)) {
        value.computation = std::make_shared<const Computation>(std::move(computation));
      }
    }
    if (!is_cheap(step) || (value.depth > kDeepestPending && fits(value))) settle(value, true);
    return value;
  }

  int64_t count_of(const Value& value) const {
    return evaluation::count_of(value.tensor.shape(), sizes_);
  }

  bool fits(const Value& value) const {
    return !value.is_broadcast || count_of(value) <= kMostStoredBroadcast;
  }

  bool has_non_finite(const Tensor& x) const {
    return is_inexact(x.dtype()) && evaluation::count_of(x.shape(), sizes_) > 0 &&
           evaluation::scalar_of(all(isfinite(x)), sizes_).bits == 0;
  }

  Tensor stored(const Tensor& x) const {
    return x.node()->is_realized() ? x : evaluation::evaluate({&x, 1}, sizes_).front();
  }

  /// Derives the value's blame, and lets go of how it was computed.
  void settle(Value& value, bool stores) {
    if (stores) {
      value.tensor = stored(value.tensor);
      value.is_broadcast = false;
      value.depth = 0;
    }
    if (value.is_blameless()) return;
    value.blame = has_non_finite(value.tensor) ? blamer_.blame(value) : std::nullopt;
    value.computation = nullptr;
    if (stores && value.blame) value.blame = stored(*value.blame);
  }

  void check_result(Value& value, const graph::Origin* origin) {
    if (!value.is_blameless()) settle(value, fits(value));
    if (value.blame) throw FloatingPointError(blamer_.explain(*value.blame, origin));
    if (value.follows_non_finite) value.follows_non_finite = has_non_finite(value.tensor);
    value.is_result = true;
  }

  Values results_of(const Control& control, Values operands, const graph::Origin* origin,
                    const std::string& context) {
    for (Value& operand : operands) settle(operand, fits(operand));
    const std::string place = graph::place_of(origin);
    const std::string around = message(place.empty() ? "" : " at ", place, context);
    Values inputs = operands;
    const auto holds = [&] { return evaluation::scalar_of(inputs[0].tensor, sizes_).bits != 0; };
    const auto take_step = [&](size_t body, const std::string& text) {
      Values outputs = outputs_of(*control.bodies[body], inputs, message("\n  in ", text, around));
      for (Value& output : outputs) settle(output, true);
      std::copy_n(outputs.begin(), control.carries, inputs.begin());
      return outputs;
    };
    if (control.kind == Control::Kind::Cond) {
      return holds() ? take_step(0, "the true branch of the cond")
                     : take_step(1, "the false branch of the cond");
    }
    if (control.kind == Control::Kind::While) {
      for (int64_t step = 0; holds(); ++step) take_step(0, message("step ", step, " of the loop"));
      return {inputs.begin(), inputs.begin() + control.carries};
    }

    const graph::Program& body = *control.bodies[0];
    const int64_t length = graph::evaluate(control.length, sizes_);
    std::vector<Stack> stacks(body.outputs.size());
    std::vector<Stack> blames(body.outputs.size());
    for (int64_t step = 0; step < length; ++step) {
      const int64_t row = control.reverse ? length - 1 - step : step;
      for (int k = control.carries; k < control.carries + control.sliced; ++k) {
        inputs[k].tensor = evaluation::row_of(operands[k].tensor, row);
        if (const auto& blame = operands[k].blame)
          inputs[k].blame = evaluation::row_of(*blame, row);
      }
      const Values outputs = take_step(0, message("step ", row, " of the loop"));
      for (size_t k = control.carries; k < outputs.size(); ++k) {
        stacks[k].set_row(row, length, outputs[k].tensor, sizes_);
        if (const auto& blame = outputs[k].blame) blames[k].set_row(row, length, *blame, sizes_);
      }
    }
    Values results(inputs.begin(), inputs.begin() + control.carries);
    for (int k = control.carries; k < std::ssize(body.outputs); ++k) {
      const Shape shape = graph::result_shape(control, k);
      Value stack{stacks[k].on(run_.device, body.steps[body.outputs[k]].dtype, shape)};
      if (!blames[k].is_empty()) stack.blame = blames[k].on(run_.device, DType::Int64, shape);
      stack.follows_non_finite = has_non_finite(stack.tensor);
      results.push_back(std::move(stack));
    }
    return results;
  }

  const planning::Run& run_;
  graph::Bindings sizes_;
  Blamer blamer_;
};

}  // namespace

void refuse_nans(const planning::Run& run) { NanChecker(run, false).check(); }

void refuse_non_finite(const planning::Run& run) { NanChecker(run, true).check(); }

}  // namespace quorem::debugging
