#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <variant>

#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/ir/builder.h"

namespace quorem::planning {
namespace {

using graph::Control;
using graph::Program;
using graph::Step;

Program computing(const Program& program, const std::vector<int>& outputs);

int rank_in(const std::set<int>& all, int member) {
  return static_cast<int>(std::distance(all.begin(), all.find(member)));
}

/// The Control with only `results`, which gain the carries that they depend on.
Step narrowed(Step step, std::set<int>& results) {
  Control& control = std::get<Control>(step.primitive);
  if (control.kind == Control::Kind::While) results.insert(0);
  std::vector<Program> bodies;
  std::set<int> used;
  for (size_t known = 0; known != results.size();) {
    known = results.size();
    bodies.clear();
    for (const auto& body : control.bodies) {
      const std::vector<int> outputs = renumbered({results.begin(), results.end()}, body->outputs);
      for (const Step& inner : bodies.emplace_back(computing(*body, outputs)).steps) {
        if (const auto* input = std::get_if<graph::Input>(&inner.primitive)) {
          used.insert(input->number);
        }
      }
    }
    results.insert(used.begin(), used.lower_bound(control.carries));
  }
  used.insert(results.begin(), results.lower_bound(control.carries));
  if (control.kind == Control::Kind::Cond) used.insert(0);

  control.bodies.clear();
  for (Program& body : bodies) {
    for (Step& inner : body.steps) {
      if (auto* input = std::get_if<graph::Input>(&inner.primitive)) {
        input->number = rank_in(used, input->number);
      }
    }
    control.bodies.push_back(std::make_shared<const Program>(std::move(body)));
  }
  const auto count_below = [&](int end) {
    return static_cast<int>(std::distance(used.begin(), used.lower_bound(end)));
  };
  control.sliced = count_below(control.carries + control.sliced) - count_below(control.carries);
  control.carries = count_below(control.carries);
  step.operands = renumbered({used.begin(), used.end()}, step.operands);
  return step;
}

Program computing(const Program& program, const std::vector<int>& outputs) {
  std::vector<bool> is_live(program.steps.size());
  for (const int output : outputs) is_live[output] = true;
  std::map<int, std::set<int>> results;
  std::map<int, Step> controls;
  for (auto number = static_cast<int>(program.steps.size()); number-- > 0;) {
    if (!is_live[number]) continue;
    const Step* step = &program.steps[number];
    if (const auto* result = std::get_if<graph::Result>(&step->primitive)) {
      results[step->operands[0]].insert(result->number);
    } else if (fusion::is<Control>(*step)) {
      step = &(controls[number] = narrowed(*step, results[number]));
    }
    for (const int operand : step->operands) is_live[operand] = true;
  }

  graph::ProgramBuilder builder(program.sizes);
  std::vector<int> numbers(program.steps.size(), -1);
  for (int number = 0; number < std::ssize(numbers); ++number) {
    if (!is_live[number]) continue;
    Step step = controls.contains(number) ? controls[number] : program.steps[number];
    if (auto* result = std::get_if<graph::Result>(&step.primitive)) {
      result->number = rank_in(results[step.operands[0]], result->number);
    }
    numbers[number] = fusion::is<graph::StopGradient>(step)
                          ? numbers[step.operands[0]]
                          : builder.copy(std::move(step), numbers);
  }
  return std::move(builder).finish(renumbered(outputs, numbers));
}

}  // namespace

Program without_dead_code(const Program& program) { return computing(program, program.outputs); }

}  // namespace quorem::planning
