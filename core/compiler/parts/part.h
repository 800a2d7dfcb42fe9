#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/compiler/parts/outline.h"
#include "core/compiler/parts/specialization.h"

namespace quorem::planning {

/// A scalar argument of a launch: a copy of the program's argument `source`, or else `value`.
struct ScalarArgument {
  int source = -1;
  uint64_t value = 0;
};

/// A stretch of a long program, outlined as a call of a short one.
struct Part {
  /// The callee. Parts that differ only in their inputs, outputs and scalar arguments share one.
  std::shared_ptr<const graph::Program> program;
  /// The steps of the long program that the part reads, and those that it computes.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<ScalarArgument> scalars;
  /// For each step of the callee, the step of the long program that it stands for.
  std::vector<int> steps;
};

/// Makes parts, each in time that is linear in its own length.
class PartMaker {
 public:
  PartMaker(const graph::Program& program, const Outline& outline);

  /// In a chain, integer constants and varying slice starts become scalar arguments too.
  Part make(Stretch stretch, bool is_in_chain);

 private:
  int copy(int number);
  void donate_inputs();
  std::shared_ptr<const graph::Program> intern();

  const graph::Program& program_;
  const Outline& outline_;
  /// The constants of step `k` are those from `first_constants_[k]` up to the next step's first.
  std::vector<SpecializedConstant> constants_;
  std::vector<size_t> first_constants_;
  std::unordered_multimap<size_t, std::shared_ptr<const graph::Program>> known_;

  // The state of the part that is being made.
  Stretch stretch_;
  Part part_;
  graph::Program draft_;
  /// For each step of the part's program, the step that it copies; and the inverse, or -1.
  std::vector<int> origins_;
  std::vector<int> copies_;
};

}  // namespace quorem::planning
