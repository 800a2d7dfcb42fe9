#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/compiler/fusion/uses.h"
#include "core/ir/builder.h"
#include "core/ir/sizes.h"

namespace quorem::planning {
namespace {

using graph::Control;
using graph::Index;
using graph::Program;
using graph::Step;

constexpr size_t kLongestViewChain = 16;

class RowFinder {
 public:
  explicit RowFinder(const Program& program)
      : program_(program), views_(program.steps.size()), is_read_(program.steps.size()) {
    for (const int output : program.outputs) is_read_[output] = true;
    for (int number = 0; number < std::ssize(program.steps); ++number) {
      const Step& step = program.steps[number];
      const bool is_view = fusion::is<graph::Move>(step);
      if (is_view) views_[step.operands[0]].push_back(number);
      for (size_t k = is_view ? 1 : 0; k < step.operands.size(); ++k)
        is_read_[step.operands[k]] = true;
    }
  }

  /// Whether all that is read through the views `chain`, and those of its last, lies in one row of
  /// its first.
  bool reads_only(const Index& row, std::vector<int> chain) const {
    const int last = chain.back();
    if (is_read_[last]) return graph::provably_equal(row_read_by(chain), row);
    chain.push_back(-1);
    return chain.size() <= kLongestViewChain && std::ranges::all_of(views_[last], [&](int view) {
             chain.back() = view;
             return reads_only(row, chain);
           });
  }

 private:
  Index row_read_by(const std::vector<int>& chain) const {
    symbolic::Position position;
    for (const Index& size : program_.steps[chain.back()].shape) {
      const std::string name = "#" + std::to_string(position.coordinates.size());
      position.coordinates.push_back(size == 1 ? 0 : Index::variable(name, 0, size - 1));
    }
    for (size_t k = chain.size() - 1; k > 0; --k) {
      const Step& source = program_.steps[chain[k - 1]];
      if (!fusion::has_elements(source) || !fusion::has_elements(program_.steps[chain[k]]))
        return -1;
      const auto& move = std::get<graph::Move>(program_.steps[chain[k]].primitive);
      position = simplify(pull_back(move.movement, source.shape, position));
    }
    return position.coordinates[0];
  }

  const Program& program_;
  /// For each step, the views of it, and whether anything else reads it.
  std::vector<std::vector<int>> views_;
  std::vector<bool> is_read_;
};

/// The carry whose last value is all that is read of a step, or -1.
int carry_for(const Program& program, int number, const RowFinder& finder) {
  const Step& step = program.steps[number];
  const auto* result = std::get_if<graph::Result>(&step.primitive);
  if (result == nullptr) return -1;
  const auto& control = std::get<Control>(program.steps[step.operands[0]].primitive);
  const std::vector<int>& outputs = control.bodies[0]->outputs;
  const auto carry =
      static_cast<int>(std::ranges::find(outputs, outputs[result->number]) - outputs.begin());
  const bool serves = result->number >= control.carries && carry < control.carries &&
                      finder.reads_only(control.reverse ? 0 : control.length - 1, {number});
  return serves ? carry : -1;
}

}  // namespace

Program with_last_rows_as_carries(const Program& program) {
  const RowFinder finder(program);
  graph::ProgramBuilder builder(program.sizes);
  std::vector<int> numbers;
  for (Step step : program.steps) {
    auto* control = std::get_if<Control>(&step.primitive);
    for (size_t k = 0; control != nullptr && k < control->bodies.size(); ++k) {
      control->bodies[k] =
          std::make_shared<const Program>(with_last_rows_as_carries(*control->bodies[k]));
    }
    const int carry = carry_for(program, static_cast<int>(numbers.size()), finder);
    if (carry < 0) {
      numbers.push_back(builder.copy(std::move(step), numbers));
      continue;
    }
    const graph::Shape stacked = step.shape;
    graph::Shape one_row = stacked;
    one_row[0] = 1;
    step.primitive = graph::Result{carry};
    step.shape.erase(step.shape.begin());
    const int row =
        builder.move(builder.copy(std::move(step), numbers), symbolic::Reshape{one_row});
    numbers.push_back(builder.move(row, symbolic::Expand{stacked}));
  }
  return std::move(builder).finish(renumbered(program.outputs, numbers));
}

}  // namespace quorem::planning
