#pragma once

#include <variant>
#include <vector>

#include "core/ir/program.h"

namespace quorem::fusion {

template <class Primitive>
bool is(const graph::Step& step) {
  return std::holds_alternative<Primitive>(step.primitive);
}

template <class Movement>
bool moves_by(const graph::Step& step) {
  const auto* move = std::get_if<graph::Move>(&step.primitive);
  return move != nullptr && std::holds_alternative<Movement>(move->movement);
}

/// The cost model of inlining. It depends only on the graph, so it runs before any placement.
class CostAnalysis {
 public:
  /// The cost of recomputing one element of a step.
  struct Recomputation {
    double instructions = 0;
    /// The steps that the recomputation loads, except broadcast ones.
    std::vector<int> sources;
  };

  explicit CostAnalysis(const graph::Program& program);

  /// Whether the step is a reduction, or the elementwise epilogue of one that nothing else uses.
  bool ends_reduction(int step) const { return ends_reduction_[step]; }

  /// Counts only the steps that `step` post-dominates. Any other is needed elsewhere too, so
  /// storing `step` would not save it.
  Recomputation recomputation(int step) const;

 private:
  void find_owners();
  void find_epilogues();

  const graph::Program& program_;
  /// For each step, its immediate post-dominator along elementwise uses, or else the number of
  /// steps.
  std::vector<int> owners_;
  std::vector<bool> ends_reduction_;
};

}  // namespace quorem::fusion
