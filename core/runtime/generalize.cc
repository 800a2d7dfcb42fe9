#include "core/runtime/generalize.h"

#include <algorithm>
#include <string>

namespace quorem::runtime {
namespace {

using graph::Index;
using graph::Program;
using graph::Step;

/// Two members are as likely a pair of halves as the start of a loop.
constexpr int kExactMembers = 2;
constexpr size_t kMostFamilies = 4096;

/// A number that could be a parameter: an integer constant, or where a slice starts on one axis.
struct Knob {
  size_t step = 0;
  std::optional<size_t> axis;
  uint64_t value = 0;
  /// The last start at which the slice fits.
  int64_t limit = 0;
};

template <class AnyStep>
auto* shrink_of(AnyStep& step) {
  return std::get_if<symbolic::Shrink>(std::holds_alternative<graph::Move>(step.primitive)
                                           ? &std::get<graph::Move>(step.primitive).movement
                                           : nullptr);
}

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

void set_start(Step& step, size_t axis, const Index& start) {
  if (auto* shrink = shrink_of(step)) {
    shrink->ranges[axis] = {start, start + step.shape[axis]};
  } else {
    std::get<graph::Update>(step.primitive).starts[axis] = start;
  }
}

size_t hash_without(Program program, const std::vector<Knob>& knobs) {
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

Program with_parameters(Program program, const std::vector<Knob>& knobs,
                        std::vector<uint64_t>& parameters) {
  const size_t old_sizes = program.sizes.size();
  for (const Knob& knob : knobs) {
    if (!knob.axis) continue;
    const size_t word = program.sizes.size();
    Index start = Index::variable("start" + std::to_string(word), 0, knob.limit);
    while (std::ranges::count(program.sizes, start) != 0) {  // A Dim has the name.
      start = Index::variable(start.name() + "_", 0, knob.limit);
    }
    program.sizes.push_back(start);
    parameters.insert(parameters.begin() + static_cast<ptrdiff_t>(word), knob.value);
    set_start(program.steps[knob.step], *knob.axis, start);
  }
  for (Step& step : program.steps) {
    if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) {
      parameter->word += static_cast<int>(program.sizes.size() - old_sizes);
    }
  }
  for (const Knob& knob : knobs) {
    if (knob.axis) continue;
    program.steps[knob.step].primitive = graph::Parameter{static_cast<int>(parameters.size())};
    parameters.push_back(knob.value);
  }
  return program;
}

}  // namespace

std::optional<Program> Generalizer::generalize(const Program& program,
                                               std::vector<uint64_t>& parameters) {
  const std::vector<Knob> knobs = find_knobs(program);
  if (knobs.empty()) return std::nullopt;
  if (families_.size() == kMostFamilies) families_.clear();
  Family& family = families_[hash_without(program, knobs)];
  if (family.first_values.size() != knobs.size()) {
    family = {.has_changed = std::vector<bool>(knobs.size())};
    for (const Knob& knob : knobs) family.first_values.push_back(knob.value);
  }

  std::vector<Knob> changed;
  for (size_t k = 0; k < knobs.size(); ++k) {
    if (knobs[k].value != family.first_values[k]) family.has_changed[k] = true;
    if (family.has_changed[k]) changed.push_back(knobs[k]);
  }
  family.members = std::min(family.members, kExactMembers) + 1;
  if (family.members <= kExactMembers || changed.empty()) return std::nullopt;
  return with_parameters(program, changed, parameters);
}

}  // namespace quorem::runtime
