#pragma once

#include <vector>

#include "codegen/ir/kernel/builder.h"

// SIMD shuffle networks, for transposes, interleaves and any other permutation in registers.

namespace quorem::codegen {

/// A lane of one of several vectors. The default means that any value will do.
struct LaneSource {
  int source = -1;
  int lane = 0;
  bool operator==(const LaneSource&) const = default;
};

using LaneSources = std::vector<LaneSource>;

/// Builds each wanted vector from the lanes of `sources`, which share its type, with two-input
/// shuffles. The results share intermediates, so n vectors transpose in n·log2(n) shuffles.
Values regroup(Builder& builder, const Values& sources, const std::vector<LaneSources>& wanted);

}  // namespace quorem::codegen
