#include "core/plan/parts/knobs.h"

#include <algorithm>
#include <string>

namespace quorem::planning {
namespace {

using graph::Index;
using graph::Program;
using graph::Step;

template <class AnyStep>
auto* shrink_of(AnyStep& step) {
  return std::get_if<symbolic::Shrink>(std::holds_alternative<graph::Move>(step.primitive)
                                           ? &std::get<graph::Move>(step.primitive).movement
                                           : nullptr);
}

void set_start(Step& step, size_t axis, const Index& start) {
  if (auto* shrink = shrink_of(step)) {
    shrink->ranges[axis] = {start, start + step.shape[axis]};
  } else {
    std::get<graph::Update>(step.primitive).starts[axis] = start;
  }
}

}  // namespace

std::vector<Knob> find_knobs(const Program& program) {
  std::vector<Knob> knobs;
  for (size_t number = 0; number < program.steps.size(); ++number) {
    const Step& step = program.steps[number];
    const auto* constant = std::get_if<graph::Constant>(&step.primitive);
    if (constant != nullptr && is_integer(step.dtype)) {
      knobs.push_back({.step = number, .value = constant->literal.bits});
    }
    const auto* shrink = shrink_of(step);
    const auto* update = std::get_if<graph::Update>(&step.primitive);
    if (shrink == nullptr && update == nullptr) continue;
    const graph::Shape& whole = program.steps[step.operands[0]].shape;
    for (size_t axis = 0; axis < whole.size(); ++axis) {
      const Index start = shrink != nullptr ? shrink->ranges[axis].first : update->starts[axis];
      const Index span =
          shrink != nullptr
              ? step.shape[axis]
              : (program.steps[step.operands[1]].shape[axis] - 1) * update->steps[axis] + 1;
      if (start.is_constant() && span.is_constant() && whole[axis].is_constant()) {
        knobs.push_back({number, axis, static_cast<uint64_t>(start.offset()),
                         whole[axis].offset() - span.offset()});
      }
    }
  }
  return knobs;
}

size_t hash_without(Program program, std::span<const Knob> knobs) {
  for (const Knob& knob : knobs) {
    Step& step = program.steps[knob.step];
    if (knob.axis) {
      set_start(step, *knob.axis, 0);
    } else {
      std::get<graph::Constant>(step.primitive).literal.bits = 0;
    }
  }
  return hash(program);
}

void parameterize(Program& program, std::span<const Knob> knobs, size_t words,
                  const std::function<void(size_t, uint64_t)>& insert) {
  const size_t old_sizes = program.sizes.size();
  for (const Knob& knob : knobs) {
    if (!knob.axis) continue;
    const size_t word = program.sizes.size();
    Index start = Index::variable("start" + std::to_string(word), 0, knob.limit);
    while (std::ranges::count(program.sizes, start) != 0) {  // A Dim has the name.
      start = Index::variable(start.name() + "_", 0, knob.limit);
    }
    program.sizes.push_back(start);
    insert(word, knob.value);
    set_start(program.steps[knob.step], *knob.axis, start);
  }
  const size_t starts = program.sizes.size() - old_sizes;
  for (Step& step : program.steps) {
    if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) {
      parameter->word += static_cast<int>(starts);
    }
  }
  size_t word = words + starts;
  for (const Knob& knob : knobs) {
    if (knob.axis) continue;
    program.steps[knob.step].primitive = graph::Parameter{static_cast<int>(word)};
    insert(word++, knob.value);
  }
}

}  // namespace quorem::planning
