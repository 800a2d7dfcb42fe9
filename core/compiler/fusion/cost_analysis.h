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

/// What inlining a step would bring along, which is known before any step is placed.
class CostAnalysis {
 public:
  /// What it takes to compute one element once more.
  struct Recomputation {
    double instructions = 0;
    /// The steps that it starts from, but for those that are broadcast.
    std::vector<int> sources;
  };

  explicit CostAnalysis(const graph::Program& program);

  /// Whether it is the epilogue of a reduction that nothing else uses.
  bool ends_reduction(int step) const { return ends_reduction_[step]; }

  /// Counts only the steps that serve nothing but this one. Any other is needed elsewhere too, so
  /// storing this step would not spare it, and it is judged by itself.
  Recomputation recomputation(int step) const;

 private:
  void find_owners();
  void find_epilogues();

  const graph::Program& program_;
  /// For each step, the first through which its every use passes element by element, or else the
  /// number of steps.
  std::vector<int> owners_;
  std::vector<bool> ends_reduction_;
};

}  // namespace quorem::fusion
