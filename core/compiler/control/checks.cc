#include <memory>
#include <utility>
#include <variant>

#include "core/compiler/control/passes.h"
#include "core/ir/builder.h"

namespace quorem::planning {
namespace {

using codegen::Operation;
using graph::Control;
using graph::Program;
using graph::ProgramBuilder;
using graph::Step;
using Checks = std::vector<GatherCheck>;

/// What a nested check gives if it has seen no position.
constexpr codegen::Literal kNoPosition{.dtype = DType::UInt64};

Checks expose(Program& program, bool is_nested);

/// Whether the output of a check shows every position in range.
int add_passes(ProgramBuilder& builder, int furthest, const GatherCheck& check) {
  const int limit = builder.add({graph::Iota{2 * check.size}, DType::Int64, {1}});
  const int cast = builder.add({graph::Elementwise{Operation::Cast}, DType::UInt64, {1}, {limit}});
  return builder.elementwise(Operation::Less, {furthest, builder.move(cast, symbolic::Reshape{})});
}

/// Turns the last outputs of a loop's body, those of `checks`, into its last carries.
Program carrying(const Program& body, const Control& control, const Checks& checks) {
  const auto added = static_cast<int>(checks.size());
  ProgramBuilder builder(body.sizes);
  std::vector<int> numbers;
  for (Step step : body.steps) {
    auto* input = std::get_if<graph::Input>(&step.primitive);
    if (input != nullptr && input->number >= control.carries) input->number += added;
    numbers.push_back(builder.copy(std::move(step), numbers));
  }
  std::vector<int> outputs = renumbered(body.outputs, numbers);
  std::vector<int> furthest(outputs.end() - added, outputs.end());
  outputs.resize(outputs.size() - added);
  for (int k = 0; k < added; ++k) {
    const int before = builder.input({control.carries + k}, {.dtype = DType::UInt64});
    furthest[k] = builder.elementwise(Operation::Maximum, {before, furthest[k]});
    if (control.kind != Control::Kind::While) continue;
    outputs[0] = builder.elementwise(Operation::And,
                                     {outputs[0], add_passes(builder, furthest[k], checks[k])});
  }
  outputs.insert(outputs.begin() + control.carries, furthest.begin(), furthest.end());
  return std::move(builder).finish(std::move(outputs));
}

/// Gives each branch an output for the checks of both.
Checks expose_in_branches(Control& control) {
  std::vector<Program> bodies = {*control.bodies[0], *control.bodies[1]};
  const auto results = std::ssize(bodies[0].outputs);
  Checks checks = expose(bodies[0], true);
  const Checks others = expose(bodies[1], true);
  for (Program& body : bodies) {
    const bool is_first = &body == &bodies[0];
    body.outputs.insert(is_first ? body.outputs.end() : body.outputs.begin() + results,
                        (is_first ? others : checks).size(), static_cast<int>(body.steps.size()));
    body.steps.push_back({graph::Constant{kNoPosition}, DType::UInt64});
    control.bodies[is_first ? 0 : 1] = std::make_shared<const Program>(std::move(body));
  }
  checks.insert(checks.end(), others.begin(), others.end());
  return checks;
}

Checks expose(Program& program, bool is_nested) {
  Checks checks = add_gather_checks(program, is_nested);
  ProgramBuilder builder(program.sizes);
  std::vector<int> numbers;
  std::vector<int> nested;
  // For each Control, the first result that its checks have moved, and by how much.
  std::vector<std::pair<int, int>> shifts(program.steps.size());
  for (Step step : program.steps) {
    if (auto* gather = std::get_if<graph::Gather>(&step.primitive)) gather->checked = false;
    if (auto* scatter = std::get_if<graph::Scatter>(&step.primitive)) scatter->checked = false;
    if (auto* result = std::get_if<graph::Result>(&step.primitive)) {
      const auto [first, distance] = shifts[step.operands[0]];
      if (result->number >= first) result->number += distance;
    }
    step.operands = renumbered(std::move(step.operands), numbers);
    if (!graph::may_fail(step.primitive)) {
      numbers.push_back(builder.add(std::move(step)));
      continue;
    }
    Control& control = std::get<Control>(step.primitive);
    const bool is_cond = control.kind == Control::Kind::Cond;
    const int first =
        is_cond ? static_cast<int>(control.bodies[0]->outputs.size()) : control.carries;
    Checks inner;
    if (is_cond) {
      inner = expose_in_branches(control);
    } else {
      Program body = *control.bodies[0];
      inner = expose(body, true);
      control.bodies = {std::make_shared<const Program>(carrying(body, control, inner))};
      step.operands.insert(step.operands.begin() + first, inner.size(),
                           builder.constant(kNoPosition));
      control.carries += static_cast<int>(inner.size());
    }
    shifts[numbers.size()] = {first, static_cast<int>(inner.size())};
    numbers.push_back(builder.add(std::move(step)));
    for (int k = 0; k < std::ssize(inner); ++k) {
      nested.push_back(
          builder.add({graph::Result{first + k}, DType::UInt64, {}, {numbers.back()}}));
      checks.push_back(inner[k]);
    }
  }
  std::vector<int> outputs = renumbered(program.outputs, numbers);
  outputs.insert(outputs.end(), nested.begin(), nested.end());
  program = std::move(builder).finish(std::move(outputs));
  return checks;
}

}  // namespace

std::vector<GatherCheck> expose_checks(Program& program) { return expose(program, false); }

}  // namespace quorem::planning
