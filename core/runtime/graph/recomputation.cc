#include "core/runtime/graph/recomputation.h"

#include <algorithm>
#include <utility>
#include <variant>

namespace quorem::graph {
namespace {

enum class Phase : uint8_t { Forward, Recomputed, Backward };

/// The steps to start from, in order: those of the backward pass, as soon as each can run, and then
/// the outputs. A cotangent is deeper than any recomputed value, since it follows the whole forward
/// pass; so the backward pass begins where a recomputed value meets a deeper one.
std::vector<int> roots_of(const Program& program, const std::vector<int>& depths) {
  std::vector<Phase> phases;
  std::vector<int> roots;
  for (const Step& step : program.steps) {
    int recomputed = -1;
    int other = -1;
    bool follows_backward = false;
    for (const int operand : step.operands) {
      int& deepest = phases[operand] == Phase::Recomputed ? recomputed : other;
      deepest = std::max(deepest, depths[operand]);
      follows_backward |= phases[operand] == Phase::Backward;
    }
    if (is_barrier(step.primitive) || (recomputed >= std::max(other, 0) && !follows_backward)) {
      phases.push_back(Phase::Recomputed);
    } else if (recomputed >= 0 || follows_backward) {
      roots.push_back(static_cast<int>(phases.size()));
      phases.push_back(Phase::Backward);
    } else {
      phases.push_back(Phase::Forward);
    }
  }
  roots.insert(roots.end(), program.outputs.begin(), program.outputs.end());
  std::ranges::stable_sort(roots, {}, [&](int step) { return depths[step]; });
  return roots;
}

}  // namespace

Primitive barrier() { return Move{symbolic::Flip{}}; }

bool is_barrier(const Primitive& primitive) {
  const auto* move = std::get_if<Move>(&primitive);
  const auto* flip = move != nullptr ? std::get_if<symbolic::Flip>(&move->movement) : nullptr;
  return flip != nullptr && flip->axes.empty();
}

std::vector<int> order_recomputations(Program& program) {
  std::vector<int> depths;
  depths.reserve(program.steps.size());
  for (const Step& step : program.steps) {
    int depth = 0;
    for (const int operand : step.operands) depth = std::max(depth, depths[operand] + 1);
    depths.push_back(depth);
  }

  // Depth-first from each root, by way of the deepest operand first.
  std::vector<int> order;
  std::vector<int> numbers(program.steps.size(), -1);
  const std::vector<int> roots = roots_of(program, depths);
  std::vector<std::pair<int, bool>> stack;
  for (auto root = roots.rbegin(); root != roots.rend(); ++root) stack.emplace_back(*root, false);
  while (!stack.empty()) {
    const auto [step, is_leaving] = stack.back();
    stack.pop_back();
    if (numbers[step] >= 0) continue;
    if (is_leaving) {
      numbers[step] = static_cast<int>(order.size());
      order.push_back(step);
      continue;
    }
    stack.emplace_back(step, true);
    std::vector<int> operands = program.steps[step].operands;
    std::ranges::stable_sort(operands, {}, [&](int operand) { return depths[operand]; });
    for (const int operand : operands) stack.emplace_back(operand, false);
  }

  std::vector<Step> steps;
  steps.reserve(order.size());
  for (const int step : order) {
    for (int& operand : program.steps[step].operands) operand = numbers[operand];
    steps.push_back(std::move(program.steps[step]));
  }
  program.steps = std::move(steps);
  for (int& output : program.outputs) output = numbers[output];
  return order;
}

}  // namespace quorem::graph
