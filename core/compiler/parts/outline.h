#pragma once

#include <vector>

#include "core/ir/program.h"

namespace quorem::planning {

/// The members from `begin` up to but not including `end`.
struct Stretch {
  int begin = 0;
  int end = 0;
};

/// Where a program can be cut.
///
/// A *member* is a step that one part computes, and stores if a later part reads it. The other
/// steps are inputs, or are better repeated in each part that reads them: scalars, views, and the
/// terms of a reduction.
struct Outline {
  /// In a topological order that keeps few values alive.
  std::vector<int> members;
  /// For each step, its place among the members, or -1.
  std::vector<int> places;
  /// For each step, the place of the last member that reads it. For an output, past them all.
  std::vector<int> last_uses;
  /// The stretches that are too long to compile as they stand, in order.
  std::vector<Stretch> chains;
};

/// For a short program, the outline is empty.
Outline outline_of(const graph::Program& program);

}  // namespace quorem::planning
