#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/compiler/parts/outline.h"
#include "core/compiler/parts/specialization.h"

namespace quorem::planning {

/// A parameter word of a launch: a copy of the program's word `source`, or else `value`.
struct Word {
  int source = -1;
  uint64_t value = 0;
};

/// A stretch of a long program, as a call of a short one.
struct Part {
  /// Parts that differ only in the rest have the same.
  std::shared_ptr<const graph::Program> program;
  /// The steps of the long program that it reads and gives.
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Word> words;
};

/// Makes parts, each in time that is linear in its own length.
class PartMaker {
 public:
  PartMaker(const graph::Program& program, const Outline& outline);

  /// In a chain, integers and the starts of slices that move along become words too.
  Part make(Stretch stretch, bool is_in_chain);

 private:
  int copy(int number);
  void donate_inputs();
  std::shared_ptr<const graph::Program> intern();

  const graph::Program& program_;
  const Outline& outline_;
  /// Those of step `k` are from `first_constants_[k]` up to the next step's.
  std::vector<SpecializedConstant> constants_;
  std::vector<size_t> first_constants_;
  std::unordered_multimap<size_t, std::shared_ptr<const graph::Program>> known_;

  // Of the part that is being made.
  Stretch stretch_;
  Part part_;
  graph::Program draft_;
  /// For each step of the draft, the step that it copies; and the inverse, with -1 elsewhere.
  std::vector<int> origins_;
  std::vector<int> copies_;
};

}  // namespace quorem::planning
