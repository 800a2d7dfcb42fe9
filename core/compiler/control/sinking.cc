#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>

#include "codegen/ir/stage/analysis.h"
#include "core/compiler/control/fused_loop.h"
#include "core/compiler/control/passes.h"
#include "core/compiler/fusion/cost_analysis.h"
#include "core/ir/builder.h"

namespace quorem::planning {
namespace {

using fusion::is;
using graph::Control;
using graph::Index;
using graph::Program;
using graph::Step;

/// The longest chain of steps that is copied into a body.
constexpr int kDeepestSunk = 32;

Index new_counter(const std::vector<Index>& sizes, const Index& length) {
  std::string name = "step";
  while (std::ranges::count(sizes, name, &Index::name) != 0) name += '_';
  return Index::variable(name, 0, length - 1);
}

/// Rebuilds one body of a Control of `outer`. `operands` gains the steps that it takes whole.
class Sinker {
 public:
  Sinker(const Program& outer, const std::vector<bool>& broadcasts, std::vector<Index> sizes,
         std::vector<int>& operands)
      : outer_(outer), broadcasts_(broadcasts), builder_(std::move(sizes)), operands_(operands) {}

  /// `with_first_carries` appends their values to the outputs.
  Program run(const Step& step, const Program& body, const Index& counter,
              bool with_first_carries = false) && {
    const auto& control = std::get<Control>(step.primitive);
    carries_ = control.carries;
    std::vector<int> numbers;
    for (const Step& inner : body.steps) {
      const auto* input = std::get_if<graph::Input>(&inner.primitive);
      if (input == nullptr) {
        numbers.push_back(builder_.copy(inner, numbers));
      } else if (input->number < carries_) {
        numbers.push_back(builder_.input({.number = input->number, .donated = true}, inner));
      } else {
        const bool is_sliced = input->number < carries_ + control.sliced;
        const int whole = sink(step.operands[input->number], is_sliced, 0);
        numbers.push_back(is_sliced ? row_of(whole, counter) : whole);
      }
    }
    std::vector<int> outputs = renumbered(body.outputs, numbers);
    for (int k = 0; with_first_carries && k < carries_; ++k) {
      outputs.push_back(sink(step.operands[k], true, 0));
    }
    return std::move(builder_).finish(std::move(outputs));
  }

 private:
  int row_of(int whole, const Index& counter) {
    const graph::Shape shape = builder_[whole].shape;
    const graph::Shape row(shape.begin() + 1, shape.end());
    // A scan of no steps has no row, and its body is never planned.
    if (codegen::largest(shape[0]) == 0) return builder_.constant({builder_[whole].dtype}, row);
    symbolic::Shrink shrink;
    for (const Index& size : shape) shrink.ranges.emplace_back(0, size);
    shrink.ranges[0] = {counter, counter + 1};
    return builder_.move(builder_.move(whole, shrink), symbolic::Reshape{row});
  }

  /// A step of a sliced operand is computed once either way, so a broadcast one is never stored.
  bool sinks(int number, bool is_sliced) const {
    const Step& step = outer_.steps[number];
    if (is<graph::Input>(step)) return false;
    if (step.operands.empty() || is<graph::Decode>(step)) return true;
    if (!is<graph::Move>(step)) return is_sliced && broadcasts_[number];
    // A view of a part of what is computed is smaller to store than the whole.
    int source = number;
    while (is<graph::Move>(outer_.steps[source])) source = outer_.steps[source].operands[0];
    const Step& root = outer_.steps[source];
    return is<graph::Input>(root) || is<graph::Result>(root) || sinks(source, is_sliced) ||
           codegen::largest_count(root.shape) <= codegen::largest_count(step.shape);
  }

  int sink(int number, bool is_sliced, int depth) {
    if (const auto known = copies_.find({number, is_sliced}); known != copies_.end()) {
      return known->second;
    }
    Step step = outer_.steps[number];
    if (depth < kDeepestSunk && sinks(number, is_sliced)) {
      for (int& operand : step.operands) operand = sink(operand, is_sliced, depth + 1);
      return copies_[{number, is_sliced}] = builder_.add(std::move(step));
    }
    const auto position = static_cast<int>(
        std::find(operands_.begin() + carries_, operands_.end(), number) - operands_.begin());
    if (position == std::ssize(operands_)) operands_.push_back(number);
    return copies_[{number, is_sliced}] = builder_.input({position}, step);
  }

  const Program& outer_;
  const std::vector<bool>& broadcasts_;
  graph::ProgramBuilder builder_;
  std::vector<int>& operands_;
  int carries_ = 0;
  std::map<std::pair<int, bool>, int> copies_;
};

}  // namespace

Program with_operands_sunk(const Program& program, const codegen::Target& target) {
  const std::vector<bool> broadcasts = find_broadcasts(program, true);
  graph::ProgramBuilder builder(program.sizes);
  std::vector<int> numbers;
  for (const Step& original : program.steps) {
    if (!is<Control>(original)) {
      numbers.push_back(builder.copy(original, numbers));
      continue;
    }
    Step step = original;
    Control& control = std::get<Control>(step.primitive);
    std::vector<Index> sizes = program.sizes;
    const bool counts = control.kind == Control::Kind::Scan;
    const Index counter = counts ? sizes.emplace_back(new_counter(sizes, control.length)) : 0;
    step.operands.resize(control.kind == Control::Kind::Cond ? 1 : control.carries);
    const auto first_body = control.bodies.front();
    for (auto& body : control.bodies) {
      body = std::make_shared<const Program>(
          Sinker(program, broadcasts, sizes, step.operands).run(original, *body, counter));
    }
    control.sliced = 0;
    int empty_operands = 0;
    if (counts) {
      std::vector<int> operands = step.operands;
      Program whole =
          Sinker(program, broadcasts, sizes, operands).run(original, *first_body, counter, true);
      if (FusedLoop(whole, control, target).is_possible()) {
        control.bodies.push_back(std::make_shared<const Program>(std::move(whole)));
        step.operands = std::move(operands);
        empty_operands = control.carries;
      }
    }
    step.operands = renumbered(std::move(step.operands), numbers);
    std::fill_n(step.operands.begin(), empty_operands, builder.constant({}, {0}));
    numbers.push_back(builder.add(std::move(step)));
  }
  return std::move(builder).finish(renumbered(program.outputs, numbers));
}

}  // namespace quorem::planning
