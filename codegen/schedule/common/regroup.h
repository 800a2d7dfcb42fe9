#pragma once

#include <vector>

#include "codegen/ir/kernel/builder.h"

namespace quorem::codegen {

/// A lane of one of several vectors. The default stands for any value.
struct LaneSource {
  int source = -1;
  int lane = 0;
  bool operator==(const LaneSource&) const = default;
};

using LaneSources = std::vector<LaneSource>;

/// Builds each wanted vector from the lanes of `sources`, which share its type, with shuffles of
/// two vectors. Work is shared among the results: n vectors transpose in n·log2(n) shuffles, and
/// interleaving and reversal come out as a person would write them.
Values regroup(Builder& builder, const Values& sources, const std::vector<LaneSources>& wanted);

}  // namespace quorem::codegen
