#include "core/compiler/parts/specialization.h"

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

std::vector<SpecializedConstant> find_specialized_constants(const Program& program) {
  std::vector<SpecializedConstant> constants;
  for (size_t number = 0; number < program.steps.size(); ++number) {
    const Step& step = program.steps[number];
    const auto* constant = std::get_if<graph::Constant>(&step.primitive);
    if (constant != nullptr && is_integer(step.dtype)) {
      constants.push_back({.step = number, .value = constant->literal.bits});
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
        constants.push_back({number, axis, static_cast<uint64_t>(start.offset()),
                             whole[axis].offset() - span.offset()});
      }
    }
  }
  return constants;
}

void parameterize(Program& program, std::span<const SpecializedConstant> constants, size_t scalars,
                  const std::function<void(size_t, uint64_t)>& insert) {
  const size_t old_sizes = program.sizes.size();
  for (const SpecializedConstant& specialized : constants) {
    if (!specialized.axis) continue;
    const size_t slot = program.sizes.size();
    Index start = Index::variable("start" + std::to_string(slot), 0, specialized.limit);
    while (std::ranges::count(program.sizes, start) != 0) {  // A Dim has the name.
      start = Index::variable(start.name() + "_", 0, specialized.limit);
    }
    program.sizes.push_back(start);
    insert(slot, specialized.value);
    set_start(program.steps[specialized.step], *specialized.axis, start);
  }
  const size_t starts = program.sizes.size() - old_sizes;
  for (Step& step : program.steps) {
    if (auto* parameter = std::get_if<graph::Parameter>(&step.primitive)) {
      parameter->slot += static_cast<int>(starts);
    }
  }
  size_t slot = scalars + starts;
  for (const SpecializedConstant& specialized : constants) {
    if (specialized.axis) continue;
    program.steps[specialized.step].primitive = graph::Parameter{static_cast<int>(slot)};
    insert(slot++, specialized.value);
  }
}

}  // namespace quorem::planning
