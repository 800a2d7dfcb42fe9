#include "core/tensor/control.h"

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "codegen/ir/stage/analysis.h"
#include "core/ir/sizes.h"
#include "core/runtime/graph/flatten.h"
#include "core/runtime/graph/view_writes.h"
#include "core/tensor/checks.h"
#include "core/tensor/effects.h"
#include "core/tensor/operands.h"
#include "core/tensor/primitives.h"
#include "core/tensor/reads.h"

namespace quorem::control {
namespace {

using graph::Control;
using graph::NodePointer;

/// A scan's gradient recomputes a reduction that is this many times larger than the carry.
constexpr double kLargestResidual = 8;

std::string_view name_of(const Control& control) {
  if (control.kind == Control::Kind::Scan) return "scan";
  return control.kind == Control::Kind::While ? "while_loop" : "cond";
}

Body trace_body(const Control& control, const std::vector<Tensor>& operands,
                const Function& function, effects::Effects& emitted) {
  const graph::BodyScope scope;
  Body body{.epoch = scope.epoch()};
  std::vector<Tensor> differentiable;
  for (int k = 0; k < control.carries + control.sliced; ++k) {
    const Tensor& operand = operands[k];
    const bool is_carry = k < control.carries;
    const Shape shape(operand.shape().begin() + (is_carry ? 0 : 1), operand.shape().end());
    body.arguments.push_back(placeholder(operand.dtype(), shape, operand.device()));
    if (is_inexact(operand.dtype()) && (is_carry || gradients::is_recorded(operand))) {
      differentiable.push_back(body.arguments.back());
    }
  }
  std::optional<gradients::TapeScope> recording;
  if (gradients::is_any_tape_open()) recording.emplace(differentiable, body.epoch);
  for (const Tensor& result : effects::collect(emitted, [&] { return function(body.arguments); })) {
    body.results.push_back(result.unnamed());
  }
  graph::refuse_lost_writes(reads::nodes_of(body.results));
  if (recording) {
    recording->adopt(body.results);
    body.tape = recording->tape();
  }
  return body;
}

/// Emits the effects of the bodies, in a copy of `control` that computes only what they need.
void emit_effects(Control control, const std::vector<Body>& bodies,
                  std::vector<effects::Effects> emitted, std::vector<Tensor> operands) {
  if (std::ranges::all_of(emitted, [](const auto& each) { return each.list.empty(); })) return;
  std::vector<Tensor> inputs = control.kind == Control::Kind::Cond ? operands : bodies[0].arguments;
  const auto passed = std::ssize(inputs);
  std::vector<Tensor> all = operands;
  std::vector<effects::List> lists;
  for (size_t k = 0; k < bodies.size(); ++k) {
    std::vector<Tensor> outputs = std::move(emitted[k].operands);
    outputs.insert(outputs.begin(), bodies[k].results.begin(),
                   bodies[k].results.begin() + control.carries);
    control.bodies.push_back(
        std::make_shared<const graph::Program>(close(outputs, bodies[k].epoch, inputs)));
    lists.push_back(std::move(emitted[k].list));
    all.insert(all.end(), outputs.begin(), outputs.end());
  }
  operands.insert(operands.end(), inputs.begin() + passed, inputs.end());
  const Device device = all.empty() ? Device() : Device(ops::common_device(name_of(control), all));
  effects::emit(
      effects::of_control(std::move(control), std::move(lists), std::move(operands), device));
}

double most_bytes(const graph::Node& node) {
  return codegen::largest_count(node.shape()) * itemsize(node.dtype());
}

/// What a scan's gradient may save of each step: its carries, and its reductions with the additions
/// that follow them. The rest is cheaper to compute again than to load.
std::vector<Tensor> residuals_of(const Control& control, const Body& body) {
  std::vector<Tensor> residuals(body.arguments.begin(), body.arguments.begin() + control.carries);
  double carried = 0;
  for (const Tensor& carry : residuals) carried += most_bytes(*carry.node());
  absl::flat_hash_set<const graph::Node*> varying;
  absl::flat_hash_set<const graph::Node*> saved;
  for (const Tensor& argument : body.arguments) varying.insert(argument.node().get());
  const std::vector<NodePointer> results = reads::nodes_of(body.results);
  const auto lock = graph::lock_graphs();
  for (const NodePointer* pointer : graph::post_order(results, body.epoch)) {
    const graph::Node& node = **pointer;
    const auto takes_from = [&](const auto& nodes) {
      return std::ranges::any_of(node.operands(),
                                 [&](const NodePointer& x) { return nodes.contains(x.get()); });
    };
    if (!takes_from(varying)) continue;
    varying.insert(&node);
    const auto* move = std::get_if<graph::Move>(&node.primitive());
    const auto* elementwise = std::get_if<graph::Elementwise>(&node.primitive());
    const bool continues =
        (move != nullptr && std::holds_alternative<symbolic::Reshape>(move->movement)) ||
        (elementwise != nullptr && elementwise->operation == codegen::Operation::Add);
    if ((std::holds_alternative<graph::Reduce>(node.primitive()) ||
         (continues && takes_from(saved))) &&
        most_bytes(node) <= kLargestResidual * carried) {
      saved.insert(&node);
      residuals.emplace_back(*pointer);
    }
  }
  return residuals;
}

std::vector<Tensor> call_control(const Control& control, const std::vector<Tensor>& operands,
                                 const Device& device) {
  const int passed = control.carries + control.sliced;
  std::vector<Function> functions;
  functions.reserve(control.bodies.size());
  for (const auto& body : control.bodies) {
    functions.emplace_back([&](std::vector<Tensor> inputs) {
      inputs.insert(inputs.end(), operands.begin() + passed, operands.end());
      return call(*body, inputs, device);
    });
  }
  Control bare = control;
  bare.bodies.clear();
  const int kept = control.kind == Control::Kind::Cond ? 1 : passed;
  return apply(std::move(bare), {operands.begin(), operands.begin() + kept}, functions);
}

}  // namespace

Tensor placeholder(DType dtype, Shape shape, const Device& device) {
  return Tensor(
      std::make_shared<graph::Node>(graph::Input{}, dtype, std::move(shape), device.backend()));
}

graph::Program close(std::span<const Tensor> results, uint64_t epoch, std::vector<Tensor>& inputs) {
  const std::vector<NodePointer> outputs = reads::nodes_of(results);
  const std::vector<NodePointer> given = reads::nodes_of(inputs);
  graph::FlatGraph flat;
  {
    const auto lock = graph::lock_graphs();
    flat = graph::flatten_body(outputs, epoch, given);
  }
  absl::flat_hash_map<const graph::Node*, int> positions;
  for (size_t k = 0; k < given.size(); ++k) positions.emplace(given[k].get(), k);
  for (graph::Step& step : flat.program.steps) {
    auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input == nullptr) continue;
    const NodePointer& node = flat.inputs[input->number];
    const auto [found, is_new] = positions.emplace(node.get(), inputs.size());
    input->number = found->second;
    if (!is_new) continue;
    // An empty node may depend on the body's placeholders, which must not leave it.
    const bool is_own_empty = graph::is_empty(step.shape) && node->epoch() >= epoch;
    inputs.push_back(is_own_empty ? primitives::constant_like(Tensor(node), 0) : Tensor(node));
  }
  return std::move(flat.program);
}

std::vector<Tensor> apply(Control control, std::vector<Tensor> operands,
                          const std::vector<Function>& functions) {
  const auto record = std::make_shared<Record>();
  std::vector<Body>& bodies = record->bodies;
  std::vector<effects::Effects> emitted;
  for (const Function& function : functions) {
    bodies.push_back(trace_body(control, operands, function, emitted.emplace_back()));
  }
  emit_effects(control, bodies, std::move(emitted), operands);
  record->first_residual = bodies.front().results.size();
  if (bodies.front().results.empty()) return {};

  std::vector<Tensor> inputs = control.kind == Control::Kind::Cond ? operands : bodies[0].arguments;
  const size_t passed = inputs.size();
  bool is_recorded = std::ranges::any_of(operands, gradients::is_recorded);
  for (const Body& body : bodies) {
    for (size_t k = 0; body.tape != nullptr && k < body.tape->arguments.size(); ++k) {
      const Tensor& captured = body.tape->arguments[k];
      const auto is_same = [&](const Tensor& input) { return input.node() == captured.node(); };
      if (std::ranges::none_of(inputs, is_same)) inputs.push_back(captured);
      is_recorded = true;
    }
  }
  if (is_recorded && control.kind == Control::Kind::Scan) {
    std::ranges::move(residuals_of(control, bodies[0]), std::back_inserter(bodies[0].results));
  }
  for (const Body& body : bodies) {
    control.bodies.push_back(
        std::make_shared<const graph::Program>(close(body.results, body.epoch, inputs)));
  }
  for (Tensor& operand : operands) operand = operand.unnamed();
  operands.insert(operands.end(), inputs.begin() + static_cast<ptrdiff_t>(passed), inputs.end());

  std::vector<Tensor> all = operands;
  for (const Body& body : bodies) all.insert(all.end(), body.results.begin(), body.results.end());
  backends::Device& device = ops::common_device(name_of(control), all);
  std::vector<NodePointer> nodes = reads::nodes_of(operands);
  for (NodePointer& node : nodes) node = reads::as_operand(node);
  record->node =
      std::make_shared<graph::Node>(control, DType::Bool, Shape(), device, std::move(nodes));
  std::vector<Tensor> results;
  for (const Tensor& returned : bodies.front().results) {
    const auto number = static_cast<int>(results.size());
    Shape shape = graph::result_shape(control, number);
    ops::check_shape(name_of(control), shape);
    results.emplace_back(std::make_shared<graph::Node>(graph::Result{number}, returned.dtype(),
                                                       std::move(shape), device,
                                                       std::vector{record->node}));
  }
  record->control = std::move(control);
  for (size_t k = 0; k < record->first_residual; ++k) note_wanted(*record, results[k], k);
  if (is_recorded) gradients::record({record, operands, results});
  results.erase(results.begin() + static_cast<ptrdiff_t>(record->first_residual), results.end());
  return results;
}

std::vector<Tensor> call(const graph::Program& program, std::span<const Tensor> inputs,
                         const Device& device) {
  // A Control has several values, and every other step one.
  std::vector<std::vector<Tensor>> values;
  values.reserve(program.steps.size());
  for (const graph::Step& step : program.steps) {
    std::vector<Tensor> operands;
    operands.reserve(step.operands.size());
    for (const int operand : step.operands) operands.push_back(values[operand].front());
    const graph::Primitive& primitive = step.primitive;
    const graph::OriginScope scope(step.provenance.origin);
    if (const auto* input = std::get_if<graph::Input>(&primitive)) {
      values.push_back({inputs[input->number].unnamed()});
    } else if (const auto* constant = std::get_if<graph::Constant>(&primitive)) {
      values.push_back({primitives::constant(constant->literal, device)});
    } else if (const auto* iota = std::get_if<graph::Iota>(&primitive)) {
      values.push_back({primitives::iota(iota->start, step.shape[0], device)});
    } else if (const auto* control = std::get_if<Control>(&primitive)) {
      values.push_back(call_control(*control, operands, device));
    } else if (const auto* result = std::get_if<graph::Result>(&primitive)) {
      values.push_back({values[step.operands[0]][result->number]});
    } else if (std::holds_alternative<graph::StopGradient>(primitive)) {
      values.push_back({gradients::stopped(operands[0])});
    } else {
      values.push_back({primitives::make(primitive, step.dtype, step.shape, operands)});
    }
    if (graph::is_result(step.provenance.origin) && !step.operands.empty()) {
      values.back().front().node()->mark_result();
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(program.outputs.size());
  for (const int output : program.outputs) outputs.push_back(values[output].front());
  return outputs;
}

void note_wanted(const Record& record, const Tensor& result, size_t number) {
  if (graph::is_empty(result.shape())) return;
  const auto lock = graph::lock_graphs();
  std::vector<std::weak_ptr<graph::Node>>& results = record.node->edit_notes().results;
  if (results.size() <= number) results.resize(number + 1);
  results[number] = result.node();
}

}  // namespace quorem::control
