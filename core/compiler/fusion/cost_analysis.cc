#include "core/compiler/fusion/cost_analysis.h"

#include <algorithm>
#include <utility>

#include "codegen/ir/stage/analysis.h"

namespace quorem::fusion {

namespace {

using graph::Step;

/// Steps looked at before giving up, which keeps the time linear in the length of a program.
constexpr size_t kMostSurveyed = 128;
constexpr double kGatherCost = 4;

bool has_overlapping_windows(const Step& step) {
  if (!moves_by<symbolic::Window>(step)) return false;
  const auto& window = std::get<symbolic::Window>(std::get<graph::Move>(step.primitive).movement);
  return codegen::largest(window.size) > window.step && step.shape[window.axis] != 1;
}

/// Whether each element of the result reads one element of each operand, and none is read twice.
bool is_elementwise(const Step& step) {
  return is<graph::Elementwise>(step) || is<graph::Concat>(step) ||
         (is<graph::Move>(step) && !moves_by<symbolic::Expand>(step) &&
          !has_overlapping_windows(step));
}

}  // namespace

CostAnalysis::CostAnalysis(const graph::Program& program) : program_(program) {
  find_owners();
  find_epilogues();
}

void CostAnalysis::find_owners() {
  const auto nobody = static_cast<int>(program_.steps.size());
  const auto common_owner = [&](int left, int right) {
    for (size_t visits = 0; visits < kMostSurveyed && std::max(left, right) != nobody; ++visits) {
      if (left == right) return left;
      int& earlier = left < right ? left : right;
      earlier = owners_[earlier];
    }
    return nobody;
  };
  owners_.assign(nobody, -1);
  for (const int output : program_.outputs) owners_[output] = nobody;
  for (int number = nobody; number-- > 0;) {
    const Step& step = program_.steps[number];
    if (owners_[number] < 0) owners_[number] = nobody;
    const int user = is_elementwise(step) ? number : nobody;
    for (const int operand : step.operands) {
      owners_[operand] = owners_[operand] < 0 ? user : common_owner(owners_[operand], user);
    }
  }
}

void CostAnalysis::find_epilogues() {
  std::vector<int> users(program_.steps.size());
  for (const Step& step : program_.steps) {
    for (auto operand = step.operands.begin(); operand != step.operands.end(); ++operand) {
      if (std::find(step.operands.begin(), operand, *operand) == operand) ++users[*operand];
    }
  }
  for (const int output : program_.outputs) ++users[output];
  // A value that is used twice, as in `where(x > 0, x, 0)`, is still computed once if its uses meet
  // again with no movement between.
  std::vector<bool> stays_in_place(program_.steps.size(), true);
  for (size_t number = program_.steps.size(); number-- > 0;) {
    const Step& step = program_.steps[number];
    for (const int operand : step.operands) {
      const bool meets = std::cmp_equal(owners_[operand], number) || stays_in_place[number];
      if (!is<graph::Elementwise>(step) || !meets) stays_in_place[operand] = false;
    }
  }
  ends_reduction_.assign(program_.steps.size(), false);
  for (size_t number = 0; number < program_.steps.size(); ++number) {
    if (is<graph::Reduce>(program_.steps[number])) ends_reduction_[number] = true;
    if (ends_reduction_[number] && (users[number] == 1 || stays_in_place[number]) &&
        std::cmp_less(owners_[number], program_.steps.size())) {
      ends_reduction_[owners_[number]] = true;
    }
  }
}

CostAnalysis::Recomputation CostAnalysis::recomputation(int step) const {
  Recomputation found;
  std::vector<int> reached = {step};
  for (size_t next = 0; next < std::min(reached.size(), kMostSurveyed); ++next) {
    const Step& current = program_.steps[reached[next]];
    const bool is_own = next == 0 || owners_[reached[next]] <= step;
    if (is_own && is<graph::Gather>(current)) found.instructions += kGatherCost;
    if (!is_own || !is_elementwise(current)) {
      const bool is_loaded = !current.shape.empty() && !is<graph::Iota>(current) &&
                             !moves_by<symbolic::Expand>(current);
      if (is_loaded) found.sources.push_back(reached[next]);
      continue;
    }
    if (const auto* elementwise = std::get_if<graph::Elementwise>(&current.primitive)) {
      found.instructions +=
          cost(elementwise->operation, program_.steps[current.operands.back()].dtype);
    }
    for (const int operand : current.operands) {
      if (std::ranges::count(reached, operand) == 0) reached.push_back(operand);
    }
  }
  return found;
}

}  // namespace quorem::fusion
