#include <algorithm>
#include <memory>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/ir/builder.h"

namespace quorem::planning {
namespace {

using fusion::is;
using graph::Control;
using graph::Program;
using graph::Step;

/// Whether storing the step would save no work, or take more memory than its operand does.
bool is_free_to_repeat(const Step& step) {
  const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
  return step.operands.empty() || is<graph::Move>(step) || is<graph::Decode>(step) ||
         (elementwise != nullptr && elementwise->operation == codegen::Operation::Cast);
}

/// Moves the invariant steps of a loop's body to `outer`, and appends them to `operands`. A nested
/// Control stays, since it may never end.
Program hoist(const Program& body, int varying_inputs, graph::ProgramBuilder& outer,
              std::vector<int>& operands) {
  const std::vector<bool> broadcasts = find_broadcasts(body, false);
  graph::ProgramBuilder inner(body.sizes);
  std::vector<int> inside;
  // Each invariant step's copy in `outer`, or else -1.
  std::vector<int> outside;
  for (const Step& step : body.steps) {
    int copy = -1;
    if (const auto* input = std::get_if<graph::Input>(&step.primitive)) {
      if (input->number >= varying_inputs) copy = operands[input->number];
    } else if (!is<Control>(step) &&
               std::ranges::all_of(step.operands, [&](int k) { return outside[k] >= 0; })) {
      copy = outer.copy(step, outside);
    }
    if (copy < 0 || is_free_to_repeat(step) || broadcasts[inside.size()]) {
      inside.push_back(inner.copy(step, inside));
    } else {
      inside.push_back(inner.input({static_cast<int>(operands.size())}, step));
      operands.push_back(copy);
    }
    outside.push_back(copy);
  }
  return std::move(inner).finish(renumbered(body.outputs, inside));
}

}  // namespace

std::vector<bool> find_broadcasts(const Program& program, bool with_positions) {
  std::vector<bool> found;
  found.reserve(program.steps.size());
  std::vector<bool> positions;
  const auto is_position = [&](int operand) -> bool { return positions[operand]; };
  const auto is_found = [&](int operand) -> bool { return found[operand]; };
  for (const Step& step : program.steps) {
    const auto* elementwise = std::get_if<graph::Elementwise>(&step.primitive);
    const bool is_cheap =
        is<graph::Constant>(step) || is<graph::Parameter>(step) || is<graph::Iota>(step) ||
        is<graph::Move>(step) ||
        (elementwise != nullptr &&
         (!is_floating(step.dtype) || elementwise->operation == codegen::Operation::Where));
    positions.push_back(with_positions && is_cheap &&
                        std::ranges::all_of(step.operands, is_position));
    if (is<graph::Move>(step)) {
      const bool grows = !fusion::moves_by<symbolic::Pad>(step) &&
                         codegen::largest_count(step.shape) >
                             codegen::largest_count(program.steps[step.operands[0]].shape);
      found.push_back(grows || is_found(step.operands[0]));
    } else {
      found.push_back(positions.back() ||
                      (elementwise != nullptr && std::ranges::all_of(step.operands, is_found)));
    }
  }
  return found;
}

Program with_invariants_hoisted(const Program& program) {
  graph::ProgramBuilder builder(program.sizes);
  std::vector<int> numbers;
  for (Step step : program.steps) {
    step.operands = renumbered(std::move(step.operands), numbers);
    auto* control = std::get_if<Control>(&step.primitive);
    for (size_t k = 0; control != nullptr && k < control->bodies.size(); ++k) {
      Program body = with_invariants_hoisted(*control->bodies[k]);
      if (control->kind != Control::Kind::Cond) {
        body = hoist(body, control->carries + control->sliced, builder, step.operands);
      }
      control->bodies[k] = std::make_shared<const Program>(std::move(body));
    }
    numbers.push_back(builder.add(std::move(step)));
  }
  return std::move(builder).finish(renumbered(program.outputs, numbers));
}

}  // namespace quorem::planning
